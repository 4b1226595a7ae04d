# @package _global_
# The 2005 paper's pole balancing, from one batch of random steps.
env: {id: nfq/PoleBalancing-v0}
fit: {k: 100, gamma: 0.95}
collect: {steps: 600, num_envs: 1, epsilon: 1}
stop: {iterations: 1}
