format: 1
unsaved: []
env:
  id: null
  kwargs: {}
  levels: 5
  history: 0
  native: true
net:
  hidden:
  - 4
  activation: tanh
  shrink: 0.07
  paper: false
optimizer:
  name: adam
  lr: 0.006
  weight_decay: 0.3
fit:
  k: 8
  steps_per_target: 16
  batch_size: 256
  gamma: 0.5
  engine: auto
  scale: true
  value_range: 0.25
  slack: 0.1
  average: 0.95
  anneal_steps: 4000
  advantage: 0.7
  n_step: 1
  hint_rows: 0
  cuda_graph: false
collect:
  steps: 0
  num_envs: 4
  epsilon: 0.45
  epsilon_steps: 0
  hold: 1
  search: 32
  workers: auto
  timeout: 60.0
buffer:
  capacity: null
eval:
  every: 1
  episodes: 10
  max_steps: 10000
stop:
  steps: null
  iterations: 2
  minutes: null
  solved: true
  reward: null
data:
  path: narrow.csv
  obs: null
  action: action
  reward: reward
  categorical: null
  decimal: null
  sheet: null
  reward_fn: null
  history: 0
  holdout: 0.1
  support: 0.3
seed: 0
num_seeds: 1
device: cpu
threads: null
run_dir: guard
init_from: null
checkpoint_seconds: 30.0
profile: false
