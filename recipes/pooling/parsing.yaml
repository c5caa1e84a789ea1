description: A CRF dependency parser whose genres pool their weights, on CoNLL-U files.
task: parses
data:
  source: all
  target: all
pooling:
  method: hierarchical
  variances: [0.8, 0.1]
  rounds: 3
  iterations: 14
compare:
  methods: [separate, pooled, augmented, hierarchical]
