ptqlens-history(5)

# NAME

ptqlens-history - the SQLite database of results

# DESCRIPTION

The history is _$XDG_DATA_HOME/ptqlens/history.db_, or the file that *--db*
names. It is in WAL mode, so it belongs on a local disk, and any number of
programs may read and write it at once. Its *application_id* is 0x5054514C and
its *user_version* is 3. An older file is migrated in place, with no loss.

A _run_ is one command, or one TUI session. A _result_ is one scheme on
one layer, and belongs to a run. Both draw their ids from one series, and an id
is never used twice. Times are in UTC. Figures have the names and meanings of
*--json*; see *ptqlens*(1).

Query the views, whose columns later releases keep. Make changes with *ptqlens
history*, which keeps the per-run summaries up to date.

# VIEWS

*run_list*
	One row per run: *id*, *time*, *kind*, *model*, *result_count*, *stars*, *note*;
	and for a plan, *bits_per_weight* and its measured *kl*.

*trials*
	One row per result: *id*, *run*, *layer*, *scheme*, its figures, *diagnosis*,
	*starred*, *note*; and its run's *time*, *kind*, *model*, *model_hash*,
	*calibration_hash*, *tokens*, *seq_len*, *seed*, *sequential*, *precision*.
	*measured_kl* is the latest measurement.

	*sampled_rows* is 0, unless *quantize* scored the layer on a sample of that many rows.
	Such a result has a *predicted_kl*, its errors are NULL, and only *quantize* reuses it.
	Within a run, a result from all rows replaces it.

*model_scores*
	One row per evaluation: *run*, *perplexity*, *base_perplexity*, *kl*, *kl_stderr*,
	*top1_agreement*, *routing_changed*, *bits_per_weight*, *tokens*, *text_hash*, *kl_median*,
	*kl_p99*, *kl_p999*, *assistant_tokens*; *chain*, *layers*, *by_file* and *worst_tokens* (as JSON); and its run's *time*, *model*, *model_hash*,
	*calibration_hash*, *sequential*, *note*, *precision*. An audited file also has *file_bytes*,
	*tensor_bytes* and *layer_sizes* (as JSON).

*plan_layers*
	*run*, *layer* and *scheme*, for each plan, evaluation and export. A run of kind
	*quantize* is both an evaluation and an export, so it is here and in *model_scores*.

# IDENTITY

Two results are comparable when their *model_hash*, *calibration_hash*, *seed* and
*sequential* are equal. A sweep reuses a result when the program's version, its
kernels and the *precision* are the same too. That is *f32* or *bf16*, whichever was in
force, and *f32* in runs of 0.1.0. A *bf16* run's *kernel* names two, as in *avx512+amx*.

A run's *effort* is the one that it was made under, whether an option or a key chose
it, and reopening the run brings it back. A sweep has none, as it may hold the
schemes of several.

# MERGING

*ptqlens history merge* first checks every source, then copies each into *--db* in
one transaction. Sources are only read. Runs, results, measurements, plans, notes
and stars arrive under new ids. Merging again adds only what *--db* lacks,
including anything that was deleted from it.

- A sweep, or a shard of one, joins the latest sweep with the same model,
  calibration, settings and request, so that the shards become one run.
- Any other run is a duplicate if a run in *--db* has the same time, settings,
  evaluation and plan, and shares a result with it.
- A run holds one result per layer and scheme. Existing figures are not replaced,
  except a sample's by those from all rows.
- Notes that differ are joined with "; ". A part that is already there is not
  repeated.

# EXAMPLES

The layers that suffer most at four bits:

```
SELECT layer, max(predicted_kl) AS kl FROM trials
WHERE model = 'demo' AND scheme = 'gptq,w4,g64,asym'
GROUP BY layer ORDER BY kl DESC LIMIT 5;
```

Size against quality:

```
SELECT run, bits_per_weight, kl FROM model_scores ORDER BY bits_per_weight;
```

# SEE ALSO

*ptqlens*(1), *sqlite3*(1)
