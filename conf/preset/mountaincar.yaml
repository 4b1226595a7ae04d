# @package _global_
env: {id: MountainCar-v0}
net: {shrink: 0.1}
optimizer: {lr: 3.0e-3, weight_decay: 0}
fit: {k: 10, steps_per_target: 40, batch_size: 128, gamma: 0.99, value_range: 1, average: 0.98, anneal_steps: 0, advantage: 0, n_step: 3}
collect: {steps: 500, epsilon: 0.2, epsilon_steps: 20000, hold: 64, search: 64}
eval: {every: 2, episodes: 100}
stop: {steps: 60000, solved: false}
