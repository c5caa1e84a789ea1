description: A CRF tagger for named entities whose domains pool their weights, on CoNLL or IOB2 files.
task: tags
data:
  source: all
  target: all
pooling:
  method: hierarchical
  variances: 1
  rounds: 5
compare:
  methods: [separate, pooled, augmented, hierarchical]
