# @package _global_
env: {id: Pendulum-v1}
net: {activation: relu, hidden: [64, 64]}
optimizer: {lr: 3.0e-3, weight_decay: 0}
fit: {gamma: 0.98, value_range: 1, batch_size: 128}
collect: {steps: 400, epsilon: 0.2, epsilon_steps: 4000, hold: 8}
eval: {every: 10, episodes: 20}
stop: {steps: 12000}
