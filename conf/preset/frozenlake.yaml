# @package _global_
env: {id: FrozenLake-v1}
net: {hidden: [], shrink: 1}
optimizer: {lr: 3.0e-3, weight_decay: 0}
fit: {k: 100, steps_per_target: 4, batch_size: 256, gamma: 0.99, value_range: 1, advantage: 0, average: 0.99}
collect: {steps: 2000, epsilon: 0.3, epsilon_steps: 10000}
eval: {every: 5, episodes: 300}
stop: {steps: 50000, solved: false}
