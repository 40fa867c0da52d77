ptqlens(1)

# NAME

ptqlens - see what quantization does to each layer of a language model

# SYNOPSIS

*ptqlens* [_MODEL_] [*--layer* _LAYER_] [*--scheme* _S_] [*--against* _FILE_] [*--ascii*]++
*ptqlens* _COMMAND_ [_OPERAND_...] [_OPTION_...]

# DESCRIPTION

With no command, ptqlens opens its full-screen interface, the TUI, on _MODEL_ or the
bundled demo; *--ascii* draws it in ASCII alone. It shows a layer's weights and input
activations, and quantizes the layer again on each key press. The commands give the same
figures to scripts. Every finished result is recorded in the _history_, an SQLite database.

A _scheme_, _S_, says how to quantize one layer, and a _plan_ gives each layer a scheme.
_Measured KL_ is the divergence from the original model on held-out text; _predicted KL_
estimates one layer's part of it from gradients. H is a layer's Hessian, the mean of x·xᵀ
over the calibration tokens. The _tables_ are the embeddings and the head.

_MODEL_ is one of:

- *demo*
- a folder with _config.json_, a tokenizer and safetensors weights in F32, F16 or
  BF16, single or sharded. _docs/models.md_ lists the families, and what
  still works when the family, a tensor or the tokenizer is unknown or missing.
- a Hub id, [_ORG_/]_NAME_[@_REV_]. It is downloaded to the Hugging Face cache,
  unless a complete copy is there; see _docs/hub.md_.
- a layer file: any _.safetensors_ with _NAME_.weight [outputs, inputs] and,
  optionally, _NAME_.input [tokens, inputs], _NAME_.bias and _NAME_.grad
  [tokens, outputs]. All its rows are used. Without an input, only *rtn* and the
  weight error are available; without a gradient, there is no predicted KL.

_LAYER_ is a module's name as PyTorch prints it, or any unambiguous part of it,
such as *11.mlp.down*. A _GLOB_ is a shell pattern that matches a name or whole
dot-separated parts of it: *down_proj*, *layers.3*, *'\*.mlp.\*'*.

The _docs/_ pages named here are in the source distribution.

# COMMANDS

*quantize* _MODEL_ [_GOAL_] [*--pin* _GLOB_=_S_...] [*--baseline* _PRESET_] [*--shard* _I_/_N_] *-o* _OUT_ [*--force*]
	Plan, measure and write a quantized model with its card: a GGUF if _OUT_ ends
	in *.gguf*, else a compressed-tensors folder. See *QUANTIZING*.

*layers* _MODEL_
	Names, shapes and sizes. Rows are outputs.

*tokenize* _MODEL_ *--text* _FILE_
	Token ids, with no special tokens added.

*stats* _MODEL_ _LAYER_
	Moments, histograms and outliers of the weights and the input.

*try* _MODEL_ _LAYER_ *--scheme* _S_... [*--measure*] [*--remedies*] [*--no-diagnosis*]
	Quantize one layer under each scheme, with a one-line diagnosis of its error.
	For an embedding or the head, list the tokens with the most error.
	*--measure* also measures KL, and shows the hidden states' error after each block.

	*--remedies* tries every single change to the scheme that the layer and the target
	can take, ranks them by predicted KL saved per byte added, and names the cause of the
	error; see _docs/methods.md_. Remedies are not recorded. With *--csv*, each has a line.
	*--no-diagnosis* skips the two trials behind the diagnosis, which then names no remedy.

*sweep* _MODEL_ [*--scheme* _S_...] [*--layer* _GLOB_...] [*--except* _GLOB_...] [*--measure* [*--top* _N_]] [*--shard* _I_/_N_]
	Quantize every layer under every scheme, by default *gptq,g64,asym* at 2, 3,
	4, 5, 6 and 8 bits. Results are recorded as they finish, and those already in the
	history are reused. *--measure* measures the KL of each result, or of the
	_N_ with the highest predicted KL, and flags predictions that are off by more
	than a factor of three.

	*--shard* runs part _I_ of _N_, and *history merge* joins the parts; see
	_docs/clusters.md_.

*plan* _MODEL_ [_BUDGET_] [_CHOICES_] [*--pin* _GLOB_=_S_...] [*--baseline* _PRESET_] [*--measure*] *-o* _FILE_
	Choose a scheme for each layer; see *PLANNING* and *ptqlens-plan*(5).

*eval* _MODEL_ [*--plan* _FILE_ | *--preset* _PRESET_ | *--scheme* _S_ [*--layer* _GLOB_...] [*--except* _GLOB_...]]
	Perplexity on held-out text, and KL and top-1 agreement against the
	original, with the error after each block. The scheme applies to the linear
	layers inside the blocks, unless *--layer* names others. Bits per weight is
	the average over all of those layers, quantized or not, and any embedding in scope.

	It also gives percentiles of the tokens' KL, a row for each of several *--text* files,
	and the ten tokens with the highest KL; see _docs/texts.md_. *history show* repeats
	these; *quantize* and *audit* print three tokens.

*export* _MODEL_ *--plan* _FILE_ *--format* _F_ *-o* _OUT_ [*--force*]
	Write a plan in a runtime's format; see *EXPORTS*.

*audit* _MODEL_ _FILE_... [*--positions* *all*|*second-half*]
	Score quantized copies of _MODEL_ against it: one table of size against KL,
	then the layers that cost each file the most. A _FILE_ is a GGUF file, any part
	of a split one, or a compressed-tensors, GPTQ, AWQ or float checkpoint (a folder
	or a Hub id). *second-half* scores the positions that llama-perplexity does. See
	_docs/audit.md_.

*history list* [_FILTER_...] [*--sort* [-]_KEY_] [*--limit* _N_]
	The recorded runs, newest first. A run is one command or TUI session; its _kind_ is
	the command's name, or *tui*. Runs and their results share one series of ids, and no
	*history* command needs a model. The filters are *--model*, *--layer*,
	*--kind* and *--note*, which match substrings and ignore case; *--since* and
	*--until*, with a date in UTC; and *--starred*. A _KEY_ is a column of
	*--csv*; a minus sorts in descending order.

*history show* _ID_ [*--layer* _TEXT_] [*--starred*] [*--sort* [-]_KEY_] [*-o* _FILE_]
	A run or a result, with the commands that reproduce it. A long TUI
	session is summarized in one row per layer. *-o* saves the run's plan.

*history diff* _ID_ _ID_
	Compare two runs, results, plans or audited files, layer by layer, with a
	warning if their checkpoint, calibration or held-out text differs. See
	_docs/review.md_.

*history frontier* [_ID_]
	Size against measured KL, for every plan, export, baseline and audited file of
	that run's model. A star marks the frontier; see _docs/review.md_. The default _ID_,
	here and in *history report*, is the last run with a plan.

*history report* [_ID_...] [*-o* _FILE_]
	A before-and-after report with pictures. A _FILE_ that ends in _.html_ is one
	page. Any other gets Markdown, which links SVG files beside it: _r-12-plan.svg_
	for run 12 in _r.md_. Standard output gets Markdown without pictures. For each
	layer, "before" is the first trial and "after" is the last starred one or, in a
	*try* run with no star, the last. See _docs/review.md_.

*history note* _ID_ _TEXT_, *history star* _ID_, *history unstar* _ID_, *history delete* _ID_
	An empty note removes the note. Deleting a run deletes its results.

*history merge* _DB_...
	Copy into *--db* the runs, results, notes and stars that it lacks; see
	*MERGING* in *ptqlens-history*(5).

*cache list*, *cache clear*
	List the cache's entries and its size limit; delete them. They are rebuilt when needed.

# OPTIONS

An option shown with "..." may be repeated, or followed by several values. *-o* is
short for *--output*.

*--calib* _FILE_..., *--text* _FILE_...
	Calibration and held-out text. The defaults are two bundled texts; text from
	the model's own domain gives better figures. *-* reads one of the two from
	standard input, except in the TUI.

	A file is plain text, JSON rows, or CSV or TSV with a header, optionally
	gzipped. A row may hold text, chat messages, an instruction or *input_ids*.
	_docs/texts.md_ has the formats and fields.

*--chat* *none*|*auto*|_NAME_
	How rows of messages become tokens, in both texts and in *tokenize*. *none*, the
	default except in *quantize*, reads their content as plain text. *auto* applies the
	model's chat format. _NAME_, such as *chatml*, *llama3* or *gemma3*, forces one; a wrong
	name gets the list. _docs/texts.md_ says which templates are recognized, and what to
	do for the others.

*--chat-date* _DATE_
	The day that a template prints as today: 2026-01-01 by default. Runs and plans record it.

*--assistant-only*
	Measure only the predictions of the assistant's tokens in the held-out chats, with
	the token that ends each of its turns. It needs *--chat*.

*--against* _FILE_
	In the Layer view, pin the weights of a file that *audit* reads. Its row gives
	the layer's type, size, errors and predicted KL, and the other rows are compared
	with it until a scheme is pinned. Reopening a run with other settings drops it.

*--field* _NAME_
	Read this field or column of each row, in both texts. It may hold text,
	messages or token ids. A row without it is refused.

*--tokens* _N_|*all*, *--eval-tokens* _N_|*all*
	Calibration and held-out tokens: 16384 and 8192 by default, rounded down to
	whole windows. A shorter text is used whole, with a note. ptqlens warns when
	there are fewer than twice as many tokens as a layer has input channels.

*--seq-len* _N_
	Tokens per window: 512, or the model's context if that is shorter.

*--bos* *each*|*once*|*none*
	If the tokenizer adds a BOS token, put it at the start of each window (the
	default), at the start of the text only, or nowhere.

*--target* *any*|*transformers*|*vllm*|*gptqmodel*|*gguf*|*llama.cpp*
	Offer and accept only what that runtime can load: its widths and grids, groups
	that divide the row, and one scheme for the layers that it _ties_. *vllm* ties the layers
	that it fuses; it and *transformers* tie all the experts of a model; *gguf* and
	*llama.cpp* tie each _stack_: the gates, ups or downs of a block's experts. The default
	schemes of *sweep* and *plan* follow the target. *gguf* is for ptqlens's own GGUF
	files: it implies *--embeddings*, and refuses at once a model or tokenizer that
	llama.cpp would run differently. *llama.cpp* is for *llama-quantize*.

*--effort* *plain*|*tuned*|*best*
	*plain*, the default outside *quantize*, takes schemes as written. *tuned* adds
	*clip=act*, *fisher*, *awq=0.25* (0.125 for weight-only *mxfp4*) and
	*shrink=0.1*, where a scheme does not set
	them and the layer and the target can take them. *best* adds *coupled*, and
	checks a plan by measurement; see *PLANNING*. Results and plans hold the
	schemes in full, so the schemes of *--plan* and *--from* stay as they are.

*--precision* *f32*|*bf16*
	With *bf16*, the matrix products of calibration and the backward passes take BF16
	operands. Rounding and every measured KL stay in F32. It needs a CPU with AVX-512 BF16
	or AMX; without one, ptqlens says so and uses *f32*.

	The default is *f32*, but *quantize* without *--plan* takes *bf16* on a CPU with AMX, and on
	AMD's from Zen 4 on. Runs and plans record the precision, and neither cached work nor
	results pass from one to the other. _docs/methods.md_ says how far the kernels are tested.

*--sequential*
	Calibrate each block on the outputs of the quantized blocks before it. For a
	single layer, the earlier blocks are quantized with that layer's scheme. The
	history keeps sequential results apart from others.

*--embeddings*
	Include the embeddings and the head. An embedding without a Hessian uses *rtn*
	in place of *gptq*. Embeddings are never smoothed.

*--seed* _N_
	The seed of all sampling; 0 by default.

*--threads* _N_
	The default is every core.

*--db* _FILE_, *--cache* _DIR_
	See *FILES*.

*--cache-limit* _SIZE_
	The cache's size limit, with a unit. The default is *PTQLENS_CACHE_LIMIT*, or
	50GB. At the limit or on a full disk, whole entries (the rows of *cache list*)
	are evicted, least recently used first, along with the unfinished files of
	dead processes. Entries in use are never evicted, so a job larger than the limit
	still runs. Other files in the folder are never touched.

	Where it would pass the limit or fill the disk, *quantize* caches one block's matrices
	at a time. That takes longer, and gives the same file.

*--refresh*
	Move a cached Hub model to the newest commit of its branch.

*--dry-run*
	With *quantize*, *stats*, *try*, *sweep*, *plan*, *eval*, *export* or *audit*: print the
	estimate and stop; see *ESTIMATES*.

*--json*, *--csv*
	Print one JSON object, or the main table as CSV.

*--help*, *--version*
	*--version* also names the kernels in use. If OpenBLAS's kernel has
	narrower vectors than the CPU has, *--version* and every job say so; see
	*OPENBLAS_CORETYPE*.

# ESTIMATES

Before a job, ptqlens estimates its time, peak memory, and the size of its cache
entries and output. Cached blocks and results already in the history are not
counted. A job of more than 20 seconds first prints a line that begins
with *estimate:* on standard error, terminal or not. The TUI shows the estimate for
calibrating and a first sweep.

The time is the job's operation count divided by the measured rate of a small
matmul, and assumes an idle machine and a fast disk. A *--max-kl* search, or the check in
*plan*, counts as seven evaluations. A corrected estimate follows if the first block's pace
differs by a fifth, or if the job later proves to take twice as long. The memory figure is anonymous memory
only: weights and cache entries are mapped, and can be paged out.

A job is refused, with status 1, only if even a lower bound on its needs does not
fit. If the lower bound fits but the estimate does not, it runs with a warning.
Available memory is the least of free memory plus swap, the cgroup's limit, and
what remains under *ulimit -v* and *-d*. OpenBLAS counts 256 MiB per thread against both
ulimits, and mapped files count against *-v*. Available cache space is the disk's free
space plus what can be evicted. The largest cache file must fit *ulimit -f*.

*--dry-run* applies the same checks, and records nothing. To find what is cached, it
opens the model (downloading it if needed), reads the texts and hashes the checkpoint.

# SCHEMES

A scheme is a comma-separated list of words, in any order and letter case:
*gptq,w4,g64,asym,clip=mse*. The first word of each entry is the default.

*gptq*, *rtn*, *keep*
	Error-compensated rounding, round to nearest, or leave as stored.

*w4*, *w2* ... *w8*, *w16*
	Bits per weight. *w16* leaves the weights unquantized at their stored size, to
	test activation quantization or pruning alone.

*fp8*, *nvfp4*, *mxfp4*
	A symmetric float format in place of the width: E4M3 with scales by *row*,
	*tensor* or *b128*; E2M1 with an E4M3 scale per 16 inputs and a global scale; or
	E2M1 with a power of two per 32. Under *clip=none* the scales are those of
	compressed-tensors; *clip=mse* and *clip=act* search among the scales that can be
	stored. Fused layers share a global or tensor scale, which is not clipped.

*row*, *tensor*, *column*, *g*_N_, *b128*
	One scale per output channel, per tensor, per input channel, per group of
	_N_ inputs in a row or, for *fp8*, per block of 128 × 128. The last may be short.

*asym*, *sym*
	With or without a zero point.

*clip=none*, *clip=0.9*, *clip=p99.9*, *clip=mse*, *clip=act*
	The range that a scale covers: min to max; a fixed ratio of that; a percentile of
	the magnitudes; the ratio from 0.5 to 1 that minimizes squared weight error; or
	the same, with errors weighted by each input channel's mean square.

*order=act*, *order=natural*
	GPTQ's column order: by descending diag H (act-order), or as stored.

*damp=0.01*
	GPTQ's damping, from 0 to 1, as a fraction of the mean of diag H. While the
	Cholesky factorization fails, damping is raised tenfold, up to 1. The value
	used is shown and stored.

*fisher=off*, *fisher*
	Weigh each token in H by the size of its gradient at the layer's output, for
	*gptq* and *clip=act*. It takes one more backward pass.

*awq=0*, *awq=0.25*
	Scale each input channel's weights by (rms x / rms W)^α, and fold the inverse
	into the module before. A layer whose input cannot take the fold goes without,
	with a note. Layers that share an input need the same value.

*shrink=0*, *shrink=0.1*
	Take this share off H's entries off the diagonal, so that GPTQ fits its
	calibration text less closely.

*coupled=off*, *coupled*
	Later rows make up for the errors of earlier ones, as the gradients weigh them.
	Its memory and cache grow with the square of the layer's outputs.

	These four words leave the stored format as it is. *fisher* and *coupled* are
	for the layers inside the blocks, and for a layer file with _NAME_.grad. Where a
	gradient is zero or not finite, a note names the layer, and it goes without.

*a16*, *a4* ... *a8*
	Bits per input activation; for an embedding, per element of its output.

*afp8*, *anvfp4*, *amxfp4*
	Activations in a float format, over their full range, so without *aclip* and
	*azero*. The FP4 formats find their groups' scales at run time; NVFP4's global
	scale comes from calibration.

*ascale=tensor*, *ascale=channel*, *ascale=token*, *ascale=g128*
	A static scale from calibration, per tensor or per channel, or a dynamic
	scale per token or, for *afp8*, per 128 inputs. With *row* or *tensor* weights, *tensor* and *token* run
	in real integer arithmetic; other combinations are simulated in float.

*aclip=none*, *aclip=p99.9*, *aclip=mse*, *aclip=kl*
	How a static range is calibrated: min and max, a percentile, least squared
	error or least KL divergence.

*azero=on*, *azero=off*
	Activations with or without a zero point.

*bias=float*, *bias=int32*
	Add the bias after dequantizing, or in the accumulator. *int32* needs integer
	arithmetic with *ascale=tensor*.

*smooth=0*, *smooth=0.5*
	SmoothQuant's migration strength α. Layers that
	share an input need the same value.

*prune=0*, *prune=0.5*, *prune=2:4*
	Remove a fraction of the weights, or two of every four: by saliency with the OBS
	update under *gptq*, by magnitude under *rtn*. It implies *order=natural*.

*q4_0*, *q4_1*, *q5_0*, *q5_1*, *q8_0*, *q2_k* ... *q6_k*, *iq4_nl*, *iq4_xs*
	One of ggml's types, which fixes the width, the group and the symmetry. If its
	block size does not divide the row, llama.cpp's fallback type is used.

	With another word, as in *gptq,q4_k* or *rtn,iq4_nl*, ptqlens searches the scales
	in their stored types (*clip=act*, or *clip=mse*) and rounds on that grid. It
	takes *fisher*, *awq*, *shrink* and *coupled*, and its scores are exact.

	Alone, a type stands for *llama-quantize*'s rounding. The K and IQ types then
	have a shorter scale search than llama.cpp's: their KL is labelled an estimate
	(*estimate* in JSON), and they cannot be used with *--max-kl*.

An invalid combination is refused with the reason.

# QUANTIZING

*quantize* calibrates, plans, measures and writes. A folder is made for
*--target vllm*, or for *transformers* on request. The effort is *best*. The goal is
one of these, and by default *--size Q4_K_M* for a GGUF or *--size W4A16* for a folder.
The first three are _budgets_.

*--size* _SIZE_|_PRESET_...
	The least KL within that size. A size in bytes bounds the file, or all the files
	of the folder; what comes out larger is not delivered. Up to 16 sizes share
	calibration, the sweep and the corrections. They need *{size}* in _OUT_, which
	stands for each as typed: *--size Q3_K_M Q4_K_M -o 'm-{size}.gguf'*.

*--bpw* _B_, *--max-kl* _K_
	As in *PLANNING*. In a GGUF the embedding table and the head count too.

*--preset* _PRESET_
	The preset's own types, under ptqlens's rounding. A float preset may have one of
	the budgets above too; see *PRESETS*.

*--scheme* _S_
	One scheme for every layer. *keep* converts without calibration; as a folder, it
	gives the *dequantized* format, which is F32.

*--plan* _FILE_
	A saved plan, with its calibration and its target.

Under a budget, a folder for vLLM chooses among 8 bits and 4 bits by row or in groups
of 128, 64 or 32. On all but the smallest models the choices are scored on a sample of each
layer's rows. Only *quantize* reuses those scores, and the reported KL is measured on the
whole model. *--shard-size* splits the weights; a split GGUF goes by its first
file, and *--size* bounds all of them together.

The destination, the model, its tokenizer and a size that cannot fit are refused
before calibration. On a terminal, one bar shows the whole job and the time left.
After a kill, the same command resumes: the history has the scores, and the cache
has the calibration, the rounded layers and each measurement. If a file was already
written, add *--force*.

*--shard* _I_/_N_ does part _I_ of the scoring or, without a budget, of the rounding, and
writes no model; see _docs/clusters.md_.

The last lines give the size, KL with its standard error, perplexity and top-1
agreement beside those of the baseline (see *PLANNING*), and the command that runs the
model. The figures are those of *eval --plan* on the same text. The baseline is not
written, so its size is its tensors' plus what the new model holds beside its own.

The model card is the folder's _README.md_, in place of the source's, or lies
beside a GGUF: _m.md_ for _m.gguf_. *WRITING FILES* applies to it as to _OUT_. It has
the source's licence and *base_model*, the figures, and the command that reproduces
them, with only the last name of each path. It links the pictures of *history report*,
as _ptqlens-plan.svg_ and so on in a folder, where *--size* counts them, or as
_m-plan.svg_ beside a GGUF. Each model is a run of kind
*quantize*, whose plan *history show -o* saves.

# PRESETS

A preset is a recipe for a whole model, named in any letter case. Its _stock mix_,
for comparisons, is its schemes under plain GPTQ or, for a GGUF, ptqlens's imitation of
llama-quantize with an imatrix.

For a GGUF, llama-quantize's mixes:
	*Q2_K*, *Q3_K_S*, *Q3_K_M*, *Q3_K_L*, *IQ4_XS*, *IQ4_NL*, *Q4_0*, *Q4_1*, *Q4_K_S*,
	*Q4_K_M*, *Q5_0*, *Q5_1*, *Q5_K_S*, *Q5_K_M*, *Q6_K*, *Q8_0*

For a folder, llm-compressor's schemes:
	*W4A16* (*gptq,w4,g128,sym*), *W4A16_ASYM*, *W8A16* (*gptq,w8,row,sym*) and *W8A8*
	(the same with *a8,ascale=token,azero=off*). Where 128 does not divide a row,
	the group is 64, 32 or the row.

And its float schemes:
	*FP8* (*fp8,tensor,afp8*), *FP8_DYNAMIC* (*fp8,row,afp8,ascale=token*), *FP8_BLOCK*
	(*fp8,b128,afp8,ascale=g128*), *NVFP4* (*nvfp4,anvfp4*), *NVFP4A16* (*nvfp4*), *MXFP4*
	(*mxfp4,amxfp4*) and *MXFP4A16* (*mxfp4*), each by *gptq*. The two that end in
	*A16* suit a GGUF too, where the table and the head are *q8_0*.

With a budget, *--preset* makes a float preset a mixed plan. Each layer takes the preset's
scheme, is kept or, beside FP4, takes FP8 by row (*q8_0* in a GGUF); its activations are rounded per token
if the preset rounds them. *plan --preset* is for *--target vllm* or *gguf*, unless another is named.

With *--size* _PRESET_, the tensors take no more than the stock model's. A plan also
leaves room for its further metadata, as far as the smallest plan does: 2 kB and 32
bytes a layer in a GGUF; 8 kB and 160 bytes a layer in a folder, unless it is uniform.
A folder's card and its copy of the plan come on top.

# PLANNING

The budget is one of:

*--bpw* _B_
	The least predicted KL at _B_ bits per weight or fewer.

*--size* _SIZE_|_PRESET_
	The same for the size of the whole export, with its headers, tokenizer and
	other files: 90MB, 4.5GB, 512MiB. For a plan that no runtime can load, only the
	tensors count. It implies *--embeddings*. If no plan fits, the error gives
	the smallest possible size. A preset's name stands for its size; see *PRESETS*.

*--max-kl* _K_
	The smallest plan whose measured KL is at most _K_. It takes several
	evaluations.

The candidates are the default schemes of *sweep* (plus *keep*, under *--max-kl*) or one of:

*--scheme* _S_...
	These schemes. A single one needs no budget.

*--preset* _PRESET_
	The preset's types, with no budget; or a float preset's mix. See *PRESETS*.

*--base* _S_
	That scheme for every layer. With a budget, the planner may leave layers
	unquantized; under *--max-kl* it leaves as little of the model's compute
	unquantized as the limit allows. Use this for W8A8, where activation bits do
	not change the size.

*--from* _PLAN_
	An old plan's assignment, scored on this checkpoint.

*--pin* fixes the scheme of some layers; a later pin wins. *--pin* '_LAYERS_>=_B_' sets a
floor instead: the planner chooses among those layers' schemes of at least _B_ bits, as
in _'first,last>=6'_. Scales do not count, so q6_k has 6 bits. A layer with no such
choice goes from FP4 to FP8, or takes the target's smallest that meets the floor, or is
kept. Tied layers move together. Both forms take a glob or a selection; see *SELECTIONS*.

*--baseline* _PRESET_ measures the plan and that preset's stock mix on the held-out
text, under any effort and target. The mix also enters the history as a run of its own.

With *--effort best*, a plan is checked before it is saved:

. Measurements of single layers in the history replace their predictions, if they
  share the plan's checkpoint and calibration and were not made on its held-out text.
. The six layers that the plan spends most on are measured alone (tied layers,
  or a stack of experts, as one), and the rest in
  groups, on windows that calibration left over. The plan is made again.
. If uniform rounding of that size measures better there, the plan is uniform.
. The plan and its *baseline* are measured on the held-out text. The baseline is
  the preset that *--baseline*, *--size* or *--preset* names; or else the target's plain uniform scheme or, for
  a GGUF, the stock mix that is nearest in size.

Only *--max-kl* lets the held-out text choose anything: the plan's size.

# SELECTIONS

*--pin* and the Plan view's filter select layers by these terms:

- blocks: _3_, _0-3_, _first_, _last_, _28-last_
- roles: _attention_, _mlp_, _experts_, _blocks_, _tables_
- parts of names, and globs: _down_, _experts.7_, _\*.mlp.\*_

A comma means or, a space means and, and _!_ inverts a word: _first,last down\_proj_ is two
layers, and _attention !0-3_ is all attention from block 4 on. A term that names no layer is
an error. Before =_S_, a lone part of a name must name one layer; for all of them, write
_'blocks down=...'_.

# EXPORTS

*compressed-tensors*
	A checkpoint folder with packed weights, config and tokenizer: weight-only in
	mixed widths, W8A8, FP8 or FP4, with any smoothing folded in. A note says if vLLM
	cannot load it, or only with some kernels. *--old-packing* is for
	compressed-tensors before 0.18; a plan for *vllm* with 3, 5, 6 or 7 bits refuses it.

*dequantized*
	A plain F32 checkpoint with the quantized values.

*llm-compressor*, *gptqmodel*
	A recipe in YAML; a quantize config with *dynamic* rules. Those tools do their own
	rounding, and vLLM loads only some of GPTQModel's results.

*gguf*
	A file for llama.cpp, with the weights that were scored, the tokenizer and the
	chat templates. It is split only under *--shard-size*; *WRITING FILES* applies to each part.
	_docs/llama-cpp.md_ lists the models and tokenizers that it takes.

*llama.cpp*
	A folder with a tensor-type file, an imatrix and the *llama-quantize* command.

*csv*, *markdown*
	The plan and its sensitivities as a table.

A plan that the format cannot express is refused before any work, with the layers
named and the *--target* to plan for. Checkpoints are split into files of
at most *--shard-size* (2GB). _docs/exports.md_ describes the targets and what each
format holds.

# WRITING FILES

Before any work, *-o* and the TUI's save, report and export keys refuse a path
that is or contains a history, the cache, the Hub's cache, the working folder or
an input. Inputs are the model's files, the texts, the plan being read, and the
files that this plan or history entry names. Files are compared by identity, so a
link does not bypass the check. A plan, report or export saved in the model's
folder does not count as one of the model's files.

Links are followed, devices and pipes are written in place, and a replaced file
keeps its mode. *plan*, *history show* and *history report* replace any other
file, unless given *--no-clobber*, as in the commands that *history show* prints.
A Markdown report's pictures replace only pictures that ptqlens drew.

*export* needs *--force* if _OUT_ exists. Even then it deletes only an export that
is unchanged since ptqlens wrote it, as shown by *export_hash* in its
_ptqlens-plan.json_ or, for a single file, by an extended attribute. Anything else is moved to _OUT_*.old*
(then *.old-2*, and so on), with a note. A file never replaces a folder, nor a
folder a file.

# KEYS

*?* lists these on the screen. A key that steps through schemes skips those that
the layer or the *--target* cannot take. A typed path may begin with *~/*. At a
prompt, Ctrl-W deletes a word and Ctrl-U everything before the cursor.

A KL marked ≈ is the estimate for a bare K or IQ type. Where a trial is slow, figures marked ~ are a
preview from a sample of rows; the exact figures replace them, and only those are
recorded. There is no preview with coupled, bias=int32 or a table's rounded look-ups,
or while a large H is being factored.

On the screen, +tuned and +best stand for exactly the words that this effort adds
on that layer, and +tuned-awq for all of them but one. The history and plan files
spell schemes out in full.

## General

- *1* *2* *3* *4* — the Layer, Model, Plan or History view
- *?* *F1* — help; the arrows scroll it
- *E* — the effort of the Layer, Model and Plan views: plain, tuned or best. It
  starts as *--effort*, and the header names it unless it is plain
- *Z* — the worst tokens, with KL's percentiles and a row for each held-out file: of the
  last layer that was measured, in the Plan view of the last plan, and in the History view
  of the run under the cursor. The arrows choose a token; any other key closes it
- *Ctrl-C* — pause background work until the layer, scheme, page or view changes;
  if there is none, quit
- *Ctrl-L* *Ctrl-Z* — repaint; suspend
- *q* *Q* — quit

## Layer view

Where a letter steps through values, its capital steps back.

- *-* *+* *=* — fewer or more bits per weight (w16 follows w8), or the next ggml
  type, with the same method and words; a layer shows the type that it falls back to
- *B* — between the integer grid and the ggml type of that width, under ptqlens's
  own rounding
- *8* — float weights: fp8, nvfp4, mxfp4, and the integer grid again; - and + go through
  them by size. Activations follow if they were in the same format, or if the target needs it
- *g* *G* — granularity; for fp8, row, tensor or b128
- *<* *>* — a smaller or larger group
- *c* *C* — clipping
- *m* *s* *o* — gptq or rtn (a bare ggml type becomes gptq); symmetric or not;
  GPTQ's column order
- *d* *D* — GPTQ's damping
- *r* *R* — pruning: none, 2:4, 25%, 50%, 75%
- *F* *S* *O* — fisher, shrink=0.1 and coupled, on or off
- *x* *X* — awq: 0, 0.25, 0.5; histograms and channel peaks show before and after
- *a* — activations on or off: a8, or the weights' float format; off also drops ascale,
  aclip, azero and bias
- *9* — float activations: afp8, anvfp4, amxfp4 and none
- *(* *)* — fewer or more activation bits, or the next float format
- *t* *T* *v* *V* — ascale; aclip
- *z* *b* — azero; bias
- *w* *W* — smoothing: 0, 0.5, 0.65, 0.8, 0.25; histograms and channel peaks show
  before and after
- *e* *:* — type a scheme
- *f* — apply the remedy that the diagnosis names, or the one chosen on the Remedies page
- *u* *U* *Ctrl-R* — undo; redo; redo
- *p* *P* — pin or unpin the scheme for comparison; drop all pins
- *\** — star or unstar the trial in the history
- *K* — measure KL on the held-out text, and show or hide the error after each
  block; ! marks a measurement far from its prediction
- *A* — put the scheme in the plan, as this layer's override
- *[* *]* *k* *j* *Up* *Down* — the previous or next layer
- *PgUp* *PgDn* *Left* *Right* — the same layer in the previous or next block
- *Home* *End* — the first or last layer
- */* *n* *N* — find a layer by parts of its name; the next or previous match
- *l* — logarithmic or linear counts in histograms
- *Tab* *Shift-Tab* — the next or previous page; a page is computed only while shown

A word that you set or switch off under an effort stays so on other layers and
under other efforts. Pinned schemes do not follow the effort. A note says where a
layer goes without awq. The first trial with fisher or coupled waits for a backward
pass, which runs in the background; any change of scheme cancels a coupled trial.

The Values page has histograms of weights and activations, peaks per channel, and
outliers. Ticks under a histogram mark the quantization levels, once these are two
columns apart on average; those of IQ4 are uneven. A float format's are always drawn, with
a rule where several share a column, and below them are the shares of values that are
clipped, and flushed to zero.

- *i* *I* *0* — zoom in; zoom out; show the whole range
- *H* *L* — pan
- *{* *}* — the outlier threshold
- *y* — all tokens, all but each window's first, or only the first
- *,* *.* — choose an outlier
- *Enter* *Esc* — show or hide the text around the outlier's token

The Errors page has heat maps of the weights and their error (each cell is the
largest magnitude in its tile), the error per output and input channel and, for an
embedding or the head, the worst tokens. The Saliency page shows the cost of
removing each weight: a histogram, a heat map, and the most and least salient weights.

The Sweeps page plots error against clip ratio, and tabulates SQNR by bits and
granularity; under a float scheme, by format. Only the schemes that you select are recorded.

- *,* *.* — set the clip ratio
- *Up* *Down* *Left* *Right* — set the bits and granularity

The Remedies page has the cause and the list of *try --remedies*. Remedies are tried in
the background on any page; those that need a backward pass of their own wait until this
one is shown, and follow the cause. So do all of them under *--sequential*, or where the weights and H
together hold over 16 million numbers.

- *Up* *Down* *,* *.* — choose a remedy
- *Enter* — apply it; the list then starts again from the new scheme

Where a scheme is too long for its row, … stands for the current scheme's later words,
which a note spells out. Other rows add how they differ, as in *…+fisher-a8*. A number
that lacks room is rounded or left out, and never cut.

## Model view

It sweeps every layer under one scheme, at first the Layer view's. The heat map
shows the table's sort column; a layer file has no map. The cursor starts on the
worst layer, unless you have chosen one. The sweep takes the cursor's row first.

Where the sweep will take long, every layer first gets a provisional predicted KL, marked
*~*, from a short pass that needs no calibration. A line under the title counts these layers
and the tokens behind them. Final figures replace them; they are never recorded or used in a plan.

When the table is sorted by predicted KL, a layer that has been measured, now or in
the history, ranks by its measured KL. The map marks such figures with \*.

A block's experts are one cell and one row, with the sum of their KL and size, and the
worst of their other figures. Opened, they show each expert's calibration tokens and
its three layers. Where blocks differ, the map's headings are those of the cursor's block.

- *Up* *Down* *k* *j* — move in the table or the map, whichever has the focus
- *Tab* — switch the focus
- *Left* *Right* *[* *]* — move along the map
- *PgUp* *PgDn* *Home* *End* — ten rows up or down; the first or last row
- *s* *S* *<* *>* *r* — change the sort column; r reverses the order
- */* *\\* *Esc* — filter layers by parts of their names; Esc drops the filter, or else folds the experts
- *-* *+* *=* — fewer or more bits
- *g* *G* *m* — granularity; m switches between gptq and rtn
- *8* *9* — float weights; float activations, as in the Layer view
- *e* *:* — type a scheme
- *t* — take the Layer view's scheme
- *K* — measure the layer's KL; a *K* on another layer replaces an unfinished one
- *Enter* — open the layer under this scheme, or a block's experts

## Plan view

It sweeps the target's default schemes. Until that ends, every layer without an
override has four bits. After an override, the other layers are planned again within the
budget; the first line says "over" if the overrides leave no way to meet it.
Layers that the target ties are overridden together, and tied experts are one row. The schemes follow
the effort; overrides stay as they are.

The filter (see *SELECTIONS*) also chooses the layers that *a* overrides. An override is a
scheme; a floor such as _>=6_, as in *--pin*; or _auto_, which drops both.

Under the best effort, *K* and *S* first check the plan in the background, as
*plan --effort best* does. The checked plan replaces the predicted one, and shows its
measured KL and the baseline's, each with its standard error. Changing the budget,
an override or the effort drops the check, and any save that waits for it.

- *Left* *Right* *h* *l* — change the budget by 0.05 bits per weight
- *<* *>* *H* *L* — change it by half a bit
- *b* — type the budget: bits per weight, the size of the whole export (_250MB_), or a
  preset's name for its size. A size counts as in *plan --size*, but the tables are
  rounded only with *--embeddings* or *--target gguf*
- *m* — mix float formats: type a float preset, and each layer takes its scheme, the next
  format up or keep, as in *plan --preset* with a budget. An empty answer ends the mix
- */* *\\* *Esc* — type a filter; Esc drops it
- *s* *r* — change the sort column; reverse the order
- *Tab* — hide or show the charts
- *Up* *Down* *k* *j* *PgUp* *PgDn* *Home* *End* — choose a layer
- *Enter* — open the layer under its scheme
- *-* *+* *=* — override the layer's bits
- *e* *:* — type an override
- *a* — type an override for all the layers that the filter lists
- *p* *Del* — pin the layer's current scheme, or drop its override
- *P* — drop all overrides
- *u* *U* *Ctrl-R* — undo a change of the overrides, the budget or the effort; redo it
- *K* — measure the plan's KL, perplexity and error after each block
- *c* — measure the plan beside a preset's stock mix, and record both in the history.
  An empty name hides the comparison
- *S* — save the plan, asking before a file is replaced. A note says if vLLM cannot
  load it. An unsaved changed plan is kept in the history, and on exit ptqlens prints
  the command that saves it
- *x* — export: choose a format with Up and Down, then a path. It asks before
  replacing anything, and Ctrl-C cancels it

## History view

It lists the first 500 runs that match the filter, and works while the model is
loading. Keys act on the entry under the cursor. A layer's row stands for its
starred or last trial or, in a plan, for the whole run.

- *Up* *Down* *k* *j* *PgUp* *PgDn* *Home* *End* — move
- *Enter* *Right* *l* — expand a run or a point into its layers, a layer into its
  trials, or a change into its layers
- *Left* *h* *Esc* — go back; in the list of runs, Esc drops the filter
- */* *\\* — filter by model:, layer:, kind:, note:, since:, until: and starred, as
  in _smol layer:down since:2026-03 note:"too slow"_; a bare word matches the model
- *s* *S* *<* *>* *r* — change the sort column; r reverses the order
- *Tab* — show the details full screen, or the list again; long commands are
  wrapped so that they can be pasted into a shell
- *o* — reopen the entry in the Layer or Plan view; an audited file, as with *--against*
- *\** *n* — star or unstar it; edit its note
- *d* *Del* — delete it, after confirmation
- *m* *c* — mark it; compare it with the marked entry
- *b* — list the changes between two plans by block, or by role again
- *f* — draw its model's frontier: size against measured KL
- *t* — in the frontier, go to the next held-out text
- *w* — write its report, as HTML or Markdown by the file's name

A scheme that does not fit loses whole words, first those that the rows have in
common, and ends in an ellipsis. The details have it in full.

Reopening switches to the entry's model, calibration, held-out text, target,
*--chat*, *--assistant-only*, *--embeddings*, *--precision* and *--effort*, after keeping any unsaved
plan in the history. If its model, calibration text or audited file is gone, the
screen names all that is missing. It says so if the held-out text is missing,
changed or was not recorded. A plan reopens with every layer pinned. A Hub model
that is no longer cached is downloaded again.

# JSON

A figure that was not computed is null. Every object also has *notes*, a list of
warnings and hints. Later releases add keys and never take one away.

*quantize*, *stats*, *try*, *sweep*, *plan*, *eval* and *export* have *forecast*, the estimate:
*seconds*, *memory_bytes*, *cache_bytes*, *output_bytes*, and the lower bounds
*least_memory_bytes*, *least_cache_bytes* and *least_output_bytes*. With
*--dry-run* it replaces their results.

*quantize*
	*run*, *output*, *format*, *bytes* (on disk), *original_bytes*, *bits_per_weight*,
	*kl*, *kl_stderr*, *estimate*, *perplexity*, *base_perplexity*, *top1_agreement*,
	*routing_changed*, *card*, *command* (that runs it), and *baseline*: *name*, *bytes*,
	*bits_per_weight*, *kl*, *kl_stderr*, *perplexity*, *top1_agreement*, *routing_changed*. It is null
	under *keep*. With several sizes, *files* is a list of such objects.
	With *--shard*, *shard* takes their place: *number*, *count* and *result_count*, of
	scores or rounded layers.

*layers*
	*layers*: a list of *name*, *kind* (linear or embedding), *rows*, *columns*,
	*dtype*, *bytes*

*tokenize*
	*ids*

*stats*
	*weights* and *input*, each with *min*, *max*, *mean*, *deviation*,
	*kurtosis*, *outlier_ratio*, *dead_channels*, *histogram*, *outliers*. For an
	expert, *expert_tokens*: the calibration tokens that are routed to it.

*try*, *sweep*
	*results*: a list of *id*, *run*, *layer*, *scheme*, *bits_per_weight*,
	*bytes*, *weight_error*, *output_error*, *predicted_kl*, *measured_kl*,
	*damping*, *seconds* (*factor*, *solve*), *diagnosis*, *mispredicted*,
	*kurtosis* (of the weights), *outlier_ratio* (of the input), *expert_tokens* (null
	unless it is an expert), *sampled_rows* (0 here; see *ptqlens-history*(5)). With quantized activations:
	*from_weights* and *from_activations* (the parts of *output_error*),
	*arithmetic* (integer or simulated), *headroom_bits* (negative after an
	overflow). With *smooth* or *awq*: *fold* (a module, or none). For token embeddings and
	the head: *worst_tokens*. From *try*, with float weights: *clipped* and *flushed*, the
	shares beyond the largest level, and rounded to zero, before gptq moves them; with float
	activations, except a table's: *input_clipped* and *input_flushed*. Under *--measure*, *try* adds each result's *chain*
	and *sweep* adds *spearman*. With *--shard*, *shard* has *number* and *count*.

	*--remedies* adds to each result *cause*, with *kind* (channels, rows, tokens or none),
	*count*, *among*, *share* and *text*; *remedies_ranked_by* (predicted_kl or error); and
	*remedies*, best first, each with *change*, *scheme*, *bits_per_weight*, *added_bytes*,
	*error*, *predicted_kl*, *estimate* (true for a bare ggml type whose rounding is approximated),
	*saved*, *saved_share* and *saved_per_byte* (null unless it adds bytes).

*plan*
	the plan file's keys, *run*, and *gap*: how far the predicted KL may be above
	the least possible

*eval*
	*run*, *tokens*, *perplexity*, *base_perplexity*, *kl*, *kl_stderr*,
	*top1_agreement*, *bits_per_weight*, *headroom_bits*, *layers*, *chain*, and
	*routing_changed*: the share of tokens whose experts changed, as a mean over the
	blocks that have experts; null for a dense model. With *--assistant-only*,
	*assistant_tokens* is how many of the *tokens* were scored.

	*kl_median*, *kl_p99*, *kl_p999*; *by_file*, null for one text, else a list of *file*,
	*tokens* and the figures above; *worst_tokens*, up to 20 of *kl*, *file*, *window*,
	*position* (both from 0), *context*, *next*, and *original* and *quantized*, each with
	*id*, *text* and *probability*. *quantize* and each file of *audit* have these too. In
	*--csv*, a row for each file follows the pooled one

*export*
	*run*, *format*, *path*, *bytes*

*audit*
	*tokens* (the positions scored), *base_perplexity*, *forecast*, and *files*: a
	list of *path*, *format*, *run*, *bytes*, *bits_per_weight*, *kl*, *kl_stderr*,
	*perplexity*, *top1_agreement*, *routing_changed* and *layers*, a list of *layer*, *type*,
	*bits_per_weight*, *weight_error*, *output_error*, *predicted_kl*

*history list*
	*runs*: a list of *id*, *time*, *kind*, *model*, *note*, *result_count*,
	*bits_per_weight*, *kl*, *stars*

*history show*
	the run's own keys, its *results*, *groups* (by layer) and *commands*, and
	any *evaluation*, *plan* and *plan_layers*; *measured_by* (*run*, *kl*,
	*text_hash*) if only another run measured its plan

*history diff*
	*warnings*, *totals*, and *layers*: a list of *layer*, *changed*, *a*, *b*. For
	plans and audited files also *changes*: a count of *layers*; B less A in *bytes*,
	*predicted_kl* and *measured_kl*; and the lists *by_role* and *by_block*

*history frontier*
	*model*, a count of *unplaced* runs, and *texts*: a list of *key*, *name* and
	*points*, each with *id*, *kind*, *name*, *bytes*, *file_bytes*, *kl*, *estimate*,
	*frontier*, *note*

*history merge*
	*database*, and *sources*: a list of *source* and the counts of new *runs*,
	*results*, *measurements*, *notes* and *stars*

*cache list*
	*folder*, *bytes*, *limit*, and *entries*: a list of *key*, *label*, *files*,
	*bytes*

# ENVIRONMENT

*HF_HOME*, *HF_HUB_CACHE*, *HF_ENDPOINT*, *HF_TOKEN*, *HF_TOKEN_PATH*, *HF_HUB_OFFLINE*
	As in huggingface_hub. _docs/hub.md_ describes these and the others that are
	read.

*NO_COLOR*
	If not empty, draw without colour.

*OPENBLAS_CORETYPE*
	Forces OpenBLAS's kernel, which is used for Cholesky factorization and, without AVX-512, the
	forward pass. Leave it unset: ptqlens chooses where OpenBLAS is too old to know the CPU.

*OMP_WAIT_POLICY*, *GOMP_SPINCOUNT*
	How idle threads wait. With neither set, ptqlens re-executes itself once with
	*GOMP_SPINCOUNT=1000*, so that they spin briefly and then sleep, leaving shared
	cores to other jobs.

*PTQLENS_CACHE_LIMIT*
	The default of *--cache-limit*.

*PTQLENS_KERNEL*
	Force *avx512*, *avx2*, *neon* or *portable*. Any but *avx512* also rules out the
	CPU's BF16 instructions.

*PTQLENS_BF16_KERNEL*
	Force *amx*, *avx512bf16* or *portable* for *--precision bf16*, which *quantize* then
	takes by default; or *none*. *portable* runs on any CPU, to show what BF16's rounding
	does, and saves no time.

# FILES

_$XDG_DATA_HOME/ptqlens/history.db_ (_~/.local/share_)
	The history. A database that is not ptqlens's, or comes from a newer
	version, is refused and left untouched.

_$XDG_CACHE_HOME/ptqlens_ (_~/.cache_)
	The cache: hidden states, Hessians, gradients, rounded layers and measurements, keyed by
	the checkpoint, the tokens and the kernels. _docs/methods.md_ gives their sizes. Processes
	and users may share the folder; see _docs/clusters.md_.

_PREFIX/share/bash-completion/completions/ptqlens_, _PREFIX/share/zsh/site-functions/\_ptqlens_
	Completion of commands, options, scheme words and layers' names.

# LIMITS

Input beyond these is refused:

- a safetensors header of 16 MB, tensor names of 255 bytes, and 8 dimensions
- in a GGUF file: 1,024 parts, 65,536 keys a part, 65,536 tensors, tensor names of
  63 bytes, 4 dimensions, and an alignment of 65,536
- 16,777,216 rows or columns, 65,536 inputs to a calibrated layer, 4,096 blocks
- JSON files of 200 MB, and JSON nested 200 deep
- 4,194,304 token ids, and 64 steps in a normalizer or a pre-tokenizer
- text files of 256 MB, unpacked
- 10,000 files beside a Hub model's weights

A shard's name, a Hub id or a name from the Hub cannot lead outside its folder.
Control characters from any file are shown as escapes such as \\x1b. In CSV, text
that a spreadsheet would take for a formula begins with an apostrophe.

# FAILURES

A result is recorded before it is shown. After a kill, a crash or a full disk, run
the command again: *quantize*, sweeps, downloads and merges resume. An
export is written in _OUT_.partial-_XXXXXX_ and moved into place when it is whole;
the next export to _OUT_ removes such a folder. A power cut may take the last few
results, but leaves the history sound.

A damaged cache entry is rebuilt, and a changed checkpoint is noticed: if its
weights change during a job, the job stops and keeps nothing of them. A read-only
history can be read. ptqlens waits up to 15 seconds for a locked one.

# UPGRADING

Plans and histories from 0.1.0 open as before. A history is migrated in place, after which
0.1.0 refuses it. Its results stay, but only the version that computed a result reuses it,
so sweeps run once more. So does calibration, as the cache's format has changed; the old
entries stay until they are evicted, or until *cache clear*.

# EXIT STATUS

0 when done, 1 for bad input or a failed job, 2 for wrong usage.

# EXAMPLES

```
ptqlens quantize HuggingFaceTB/SmolLM2-135M-Instruct -o smol.gguf
ptqlens quantize demo --size 3.2MB --pin 'layers.0=gptq,w8,row,sym' -o demo-small
ptqlens HuggingFaceTB/SmolLM2-135M-Instruct --calib chats.txt
ptqlens try demo 3.mlp.down --scheme gptq,w3,g64 rtn,w3,g64
ptqlens eval demo --scheme gptq,w4,g64 --except 'layers.0' --json
ptqlens plan demo --bpw 3.5 --pin 'layers.0=gptq,w8' -o plan.json
ptqlens plan demo --bpw 4.3 --effort best -o checked.json
ptqlens plan demo --base gptq,w8,row,sym,a8 --max-kl 0.002 -o w8a8.json
```

# SEE ALSO

*ptqlens-plan*(5), *ptqlens-history*(5)
