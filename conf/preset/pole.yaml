# @package _global_
# The 2005 paper's pole balancing, from one batch of random steps. No more data follows, so the
# network is as smooth as for a log.
env: {id: nfq/PoleBalancing-v0}
net: {hidden: [32, 32], activation: tanh, layer_norm: false, shrink: 0.15}
fit: {k: 100, gamma: 0.95, value_range: 0.25, n_step: 1}
collect: {steps: 600, num_envs: 1, epsilon: 1, hold: 1, novelty: 0}
stop: {iterations: 1}
