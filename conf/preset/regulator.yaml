# @package _global_
# The 2005 paper's cart-pole regulator.
env: {id: nfq/CartPoleRegulator-v0}
fit: {k: 50, gamma: 0.99, value_range: 0.5, slack: 0.1, hint_rows: 100}
collect: {steps: 100, num_envs: 1, epsilon: 0.1}
eval: {every: 10, episodes: 100}
stop: {steps: 15000}
