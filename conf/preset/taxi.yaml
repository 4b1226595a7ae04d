# @package _global_
env: {id: Taxi-v4}
net: {hidden: [], shrink: 1}
optimizer: {lr: 3.0e-3, weight_decay: 0}
fit: {k: 20, steps_per_target: 50, batch_size: 256, gamma: 0.95, value_range: 1, advantage: 0, anneal_steps: 0}
collect: {steps: 2000, epsilon: 0.5, epsilon_steps: 30000}
eval: {every: 5, episodes: 100}
stop: {steps: 60000, solved: false}
