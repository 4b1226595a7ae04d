# @package _global_
env: {id: FrozenLake-v1}
stop: {steps: 50000, solved: false}
