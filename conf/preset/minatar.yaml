# @package _global_
env:
  id: MinAtar/Breakout-v1
  wrappers: [nfq.envs.games.RepeatableMinAtar]
net: {conv: auto}
collect: {steps: 1024, num_envs: 16, epsilon_steps: 50000}
stop: {steps: 500000}
