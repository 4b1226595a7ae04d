name: rprop
lr: null  # this optimizer's default, not a preset's rate for another
