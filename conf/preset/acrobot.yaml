# @package _global_
env: {id: Acrobot-v1}
stop: {steps: 30000, solved: false}
