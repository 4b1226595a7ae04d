# @package _global_
env: {id: Pendulum-v1}
stop: {steps: 12000}
