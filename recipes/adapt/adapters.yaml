description: What `speech-da adapt` adds while a model whose default is adapters trains them.
adapt:
  blend: 1 # the frozen model under them forgets next to nothing
optimizer:
  learning_rate: 3e-4
  objective_rate_factor: 15
  warmup: 0.05
selection:
  prefer_latest: true # adapters go on gaining for longer than a few held-out minutes can show
