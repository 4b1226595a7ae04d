# @package _global_
env: {id: LunarLander-v3}
net: {hidden: [64, 64], shrink: 0.3}
optimizer: {lr: 3.0e-3, weight_decay: 0.01}
fit: {k: 15, steps_per_target: 50, batch_size: 128, gamma: 0.99, value_range: 4, average: 0.995, anneal_steps: 20000, advantage: 0.9, n_step: 5}
collect: {steps: 1000, epsilon: 0.01, epsilon_steps: 8000}
# While it remembers its first crashes, the lander hovers rather than try the ground again.
buffer: {capacity: 12000}
eval: {every: 4}
stop: {steps: 100000, reward: 225}
