# @package _global_
# The 2005 paper's mountain car.
env: {id: nfq/HillCar-v0}
fit: {gamma: 0.98, value_range: 1}
collect: {steps: 50, num_envs: 1, epsilon: 0.2, hold: 8, novelty: 0}
eval: {every: 10, episodes: 100}
stop: {steps: 5000}
