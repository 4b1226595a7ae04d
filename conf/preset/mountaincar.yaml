# @package _global_
env: {id: MountainCar-v0}
stop: {steps: 60000, solved: false}
