ptqlens-plan(5)

# NAME

ptqlens-plan - a scheme for each layer of a model

# DESCRIPTION

*ptqlens plan* and the Plan view write a plan as one JSON object, and *eval*,
*export* and *plan --from* read it. It is meant to be edited. Only *layers* is
required, and unknown keys are ignored.

```
{
  "version": 1,
  "model": "demo",
  "calibration": {"files": [], "tokens": 16384},
  "layers": {
    "model.layers.0.self_attn.q_proj": "gptq,w3,g64,asym",
    "model.layers.0.mlp.down_proj": "keep"
  }
}
```

# KEYS THAT ARE READ

*version*
	1. A later version is refused. Every release reads the earlier ones.

*layers*
	Full layer names, as *ptqlens layers* prints them, and their schemes. A layer
	that is left out stays unquantized. A name that the model lacks, or one given
	twice, is refused. A tied head takes the name of its embedding. A layer's name
	in the checkpoint also finds it. A matrix of the checkpoint that is no layer, such as
	a router, stays unquantized, with a notice.

*model_hash*
	The hash of the config and the tensors. With another checkpoint the plan is refused;
	*plan --from* carries it over.

*target*
	The runtime that the plan is for. It is the default for *--target*.

*calibration*
	*files* (absolute paths; none for the bundled text), *field*, *tokens*,
	*seq_len*, *bos*, *chat*, *chat_date*, *seed*, *precision* and *sequential* are the defaults for the options of those
	names. An option on the command line overrides them, with a warning. Without *precision*, it is *f32*. *hash*
	is the hash of the calibration tokens; a mismatch gives a warning. The file *-* means standard
	input, which must be given again with *--calib*.

# INFORMATIONAL KEYS

They describe the plan as it was saved. After an edit, *ptqlens plan* _MODEL_
*--from* _FILE_ *-o* _FILE_ brings them up to date.

*model*
	The model as it was named.

*scale_type*
	bf16 for a BF16 checkpoint, else f16.

*bits_per_weight*
	Over the linear layers inside the blocks, and any embedding that is listed.

*original_bytes*
	The size with no layer quantized.

*bytes*, *bytes_by_part*
	The size of the exported tensors, with a tied embedding counted once; and its
	parts: *blocks*, *tables* (embeddings and the head) and *other* (norms and biases).

*estimate*
	True if the plan has a bare K or IQ type, whose KL is only estimated.

*predicted_kl*, *measured_kl*
	The sum of the layers' predictions; the KL on held-out text, or null.

*predictor*
	The version of the predictor behind *predicted_kl*; absent for the first.

*measured_kl_stderr*, *baseline*
	From *--effort best* or *--baseline*; see *PLANNING* in *ptqlens*(1). *baseline* has *name*,
	*bytes*, *bits_per_weight*, *kl*, *kl_stderr*, *perplexity*, *top1_agreement* and
	*routing_changed*.

*check*
	Where a uniform plan was a rival: the *mixed_kl* and *uniform_kl* that decided *is_uniform*.

*measurements*
	What corrected the predictions: a *layer* and its *scheme*, or a *group* (a name in it
	stands for the layers that are tied to it) and its *layer_count*, with *predicted_kl*,
	*measured_kl*, *tokens* and a *source*, check or history. Those from the history have
	their *id*, *text_files* and *text_hash*.

*held_out*
	With a *measured_kl*: the *files*, *tokens* and *hash* of the text that it was
	measured on, and *assistant_only* if that option was given. The TUI reopens the plan on that text; *eval --plan* takes
	*--text*.

# SEE ALSO

*ptqlens*(1)
