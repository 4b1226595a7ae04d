# @package _global_
# Riedmiller (2005), on the paper's mountain car. docs/paper.md has its other tasks, and every
# departure and guess.
env: {id: nfq/HillCar-v0}
net: {hidden: [5, 5], activation: sigmoid, shrink: 1, paper: true}
optimizer: {name: rprop, lr: 0.1, weight_decay: 0}
fit:
  k: 1
  steps_per_target: 300
  batch_size: null
  gamma: 0.95
  slack: null
  average: 0
  anneal_steps: 0
  advantage: 0
  n_step: 1
  hint_rows: 100
collect: {steps: 50, num_envs: 1, epsilon: 0, epsilon_steps: 0, hold: 1}
eval: {every: 1, episodes: 100}
stop: {iterations: 500}
