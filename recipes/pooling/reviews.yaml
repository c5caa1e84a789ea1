description: Logistic regression whose domains pool their weights, on the Amazon reviews or your own table of texts.
task: texts
data:
  source: all
  target: all
pooling:
  method: hierarchical
  variances: 0.04
  covariance: true
  rounds: 12
  path: [0.1, 0.3, 0.7, 0.9]
compare:
  methods: [separate, pooled, augmented, hierarchical]
