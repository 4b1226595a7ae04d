# @package _global_
env: {id: LunarLander-v3}
net: {hidden: [64, 64], activation: relu, shrink: 0.1}
optimizer: {lr: 1.0e-3, weight_decay: 0.05}
fit: {k: 20, steps_per_target: 50, batch_size: 128, gamma: 0.995, value_range: 1, average: 0.99, anneal_steps: 0, advantage: 0.9, n_step: 2, slack: 0}
collect: {steps: 1000, epsilon: 0.1, epsilon_steps: 10000}
eval: {every: 4, episodes: 10}
stop: {steps: 100000, reward: 225}
