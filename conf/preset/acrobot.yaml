# @package _global_
env: {id: Acrobot-v1}
net: {hidden: [64, 64], shrink: 0.6}
optimizer: {lr: 4.5e-3, weight_decay: 0.006}
fit: {k: 100, steps_per_target: 12, batch_size: 128, gamma: 0.9825, value_range: 1.5, average: 0.9965, anneal_steps: 24000, advantage: 0.75}
collect: {steps: 500, epsilon: 0.02, epsilon_steps: 6000, hold: 2, search: 8}
eval: {episodes: 300}
stop: {steps: 30000, solved: false}
