# @package _global_
# Morales, Grokking Deep Reinforcement Learning, chapter 8. docs/algorithm.md lists the departures.
net: {hidden: [512, 128], activation: relu, shrink: 1, layer_norm: false}
optimizer: {name: rmsprop, lr: 5.0e-4, weight_decay: 0}
fit:
  k: 40
  steps_per_target: 1
  batch_size: null
  gamma: 1
  scale: false
  slack: null
  average: 0
  anneal_steps: 0
  advantage: 0
  n_step: 1
collect: {steps: 1024, num_envs: 16, epsilon: 0.5, epsilon_steps: 0, hold: 1, search: 0, novelty: 0}
eval: {every: 1}
buffer: {capacity: 1024}
stop: {steps: 300000}
