# @package _global_
env: {id: LunarLander-v3}
stop: {steps: 100000, reward: 225}
