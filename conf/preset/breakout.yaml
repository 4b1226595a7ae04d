# @package _global_
# Tuned on this game. For others, try preset=atari first.
defaults: [atari, _self_]
net: {conv: strips}
fit: {n_step: 5}
optimizer: {weight_decay: 0.1}
