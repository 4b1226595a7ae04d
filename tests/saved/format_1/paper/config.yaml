format: 1
unsaved: []
env:
  id: nfq/HillCar-v0
  kwargs: {}
  levels: 5
  history: 0
  native: true
net:
  hidden:
  - 5
  - 5
  activation: sigmoid
  shrink: 1.0
  paper: true
optimizer:
  name: rprop
  lr: 0.1
  weight_decay: 0.0
fit:
  k: 1
  steps_per_target: 6
  batch_size: null
  gamma: 0.95
  engine: auto
  scale: true
  value_range: 0.25
  slack: null
  average: 0.0
  anneal_steps: 0
  advantage: 0.0
  n_step: 1
  hint_rows: 10
  cuda_graph: false
collect:
  steps: 24
  num_envs: 1
  epsilon: 0.0
  epsilon_steps: 0
  hold: 1
  search: 32
  workers: auto
  timeout: 60.0
buffer:
  capacity: null
eval:
  every: 1
  episodes: 2
  max_steps: 10000
stop:
  steps: null
  iterations: 2
  minutes: null
  solved: true
  reward: null
data:
  path: null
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
run_dir: paper
init_from: null
checkpoint_seconds: 30.0
profile: false
