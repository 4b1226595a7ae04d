# @package _global_
# Tuned on this game. Those with many things on the screen do better with preset=atari.
defaults: [atari, _self_]
net: {conv: strips}
fit: {n_step: 5}
optimizer: {weight_decay: 0.1}
