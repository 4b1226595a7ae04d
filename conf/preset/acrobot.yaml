# @package _global_
env: {id: Acrobot-v1}
net: {hidden: [64, 64], activation: relu, shrink: 0.1}
optimizer: {lr: 3.0e-3, weight_decay: 0}
fit: {k: 40, steps_per_target: 20, batch_size: 128, gamma: 0.99, value_range: 1, average: 0.995, anneal_steps: 10000, advantage: 0.5}
collect: {steps: 500, epsilon: 0.1, epsilon_steps: 8000, hold: 16}
eval: {episodes: 200}
stop: {steps: 30000, solved: false}
