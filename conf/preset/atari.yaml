# @package _global_
# The Atari 100k setting: no sticky actions, and whole games with their true scores.
env:
  id: ALE/Breakout-v5
  kwargs: {frameskip: 1, repeat_action_probability: 0.0, obs_type: grayscale}
  wrappers: [nfq.envs.games.QuickAtariReset, gymnasium.wrappers.AtariPreprocessing]
  history: 3
  lives: lives
net: {conv: strips}
# A reward comes long after the move that earned it, and one random move can lose a life.
fit: {n_step: 5, gamma: 0.97}
collect: {num_envs: 8, epsilon: 0.03}
optimizer: {weight_decay: 0.1}
