description: What `speech-da adapt` adds for a Hugging Face model, given under ten minutes and no transcripts.
adapt:
  blend: 0.5 # a few minutes teach their own words at the cost of all others, which only transcripts could show
