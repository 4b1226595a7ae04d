# @package _global_
# The 2005 paper's cart-pole regulator. Its narrow goal is held better by a small, smooth network.
env: {id: nfq/CartPoleRegulator-v0}
net: {hidden: [32, 32], activation: tanh, layer_norm: false, shrink: 0.15}
optimizer: {lr: 6.0e-3}
fit: {k: 50, gamma: 0.99, value_range: 0.5, n_step: 1, hint_rows: 100}
collect: {steps: 100, num_envs: 1, epsilon_steps: 0, hold: 1}
eval: {every: 10, episodes: 100}
stop: {steps: 15000}
