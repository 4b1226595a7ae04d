# @package _global_
env: {id: Taxi-v4}
stop: {steps: 60000, solved: false}
