ptqlens(1)

# NAME

ptqlens - see what quantization does to each layer of a language model

# SYNOPSIS

*ptqlens* [_MODEL_] [*--layer* _LAYER_] [*--scheme* _S_] [*--ascii*]++
*ptqlens* _COMMAND_ [_OPERAND_...] [_OPTION_...]

# DESCRIPTION

With no command, ptqlens opens a full-screen view of _MODEL_, or of the bundled
demo. It shows a layer's weights and input activations, and quantizes the layer
again on each key press. The commands give the same figures to scripts. Every
finished result is recorded in an SQLite database.

_MODEL_ is one of:

- *demo*
- a folder with _config.json_, _tokenizer.json_ and safetensors weights in F32,
  F16 or BF16, single or sharded. The families are llama and gpt2.
- a Hub id, _ORG_/_NAME_[@_REV_]. A complete copy in the Hugging Face cache is
  used with no request. Otherwise it is downloaded there; a broken download
  resumes on the next run.
- a layer file: any _.safetensors_ with _NAME_.weight [outputs, inputs] and,
  optionally, _NAME_.input [tokens, inputs] and _NAME_.bias. All its rows are
  used. Without an input, only *rtn* and the weight error are available.

_LAYER_ is a module's name as PyTorch prints it, or any unambiguous part of it,
such as *11.mlp.down*. A _GLOB_ is a shell pattern that matches a name or whole
dot-separated parts of it: *down_proj*, *layers.3*, *'\*.mlp.\*'*.

# COMMANDS

*layers* _MODEL_
	Names, shapes and sizes. Rows are outputs.

*tokenize* _MODEL_ *--text* _FILE_
	Token ids, with no special tokens added.

*stats* _MODEL_ _LAYER_
	Moments, histograms and outliers of the weights and the input.

*try* _MODEL_ _LAYER_ *--scheme* _S_...
	Quantize one layer under each scheme.

*eval* _MODEL_ [*--scheme* _S_ [*--layer* _GLOB_...] [*--except* _GLOB_...]]
	Perplexity on held-out text, and KL and top-1 agreement against the
	original. The scheme applies to the linear layers inside the blocks, unless
	*--layer* names others.

*history list*, *history show* _ID_
	The recorded runs; one run or result, with the hashes, seed and version that
	reproduce it. Runs and results share one series of ids.

*cache list*, *cache clear*
	What calibration has left on disk; remove it. It is rebuilt when needed.

# OPTIONS

An option shown with "..." may be repeated, or followed by several values.

*--calib* _FILE_..., *--text* _FILE_...
	Calibration and held-out text, in UTF-8. A BOM is dropped, CRLF reads as LF,
	and files are joined by a blank line. The defaults are two bundled texts;
	text like that which the model will see gives better figures.

*--tokens* _N_|*all*, *--eval-tokens* _N_|*all*
	How much of each to use: 16384 and 8192. With less text, ptqlens uses what
	there is and says so. It warns when a layer has fewer than twice as many
	tokens as inputs.

*--seq-len* _N_
	Tokens a window: 512, or the model's context if that is shorter.

*--bos* *each*|*once*|*none*
	Where the tokenizer adds a BOS token: start each window with it (the
	default), only the text, or nothing.

*--seed* _N_
	The seed of all sampling: 0.

*--threads* _N_
	The default is every core.

*--db* _FILE_, *--cache* _DIR_
	See *FILES*.

*--json*, *--csv*
	Print one JSON object, or the main table as CSV.

*--help*, *--version*
	*--version* also names the kernels in use.

# SCHEMES

A scheme is a list of words with commas, in any order and letter case:
*gptq,w4,g64,asym,clip=mse*. The first word of each entry is the default.

*gptq*, *rtn*, *keep*
	Error-compensated rounding, round to nearest, or leave as stored.

*w4*, *w2* ... *w8*, *w16*
	Bits a weight. *w16* does not round.

*row*, *tensor*, *column*, *g*_N_
	One scale for each output channel, the tensor, each input channel, or each
	_N_ inputs of a row. The last group may be short.

*asym*, *sym*
	With or without a zero point.

*clip=none*, *clip=0.9*, *clip=p99.9*, *clip=mse*, *clip=act*
	The range of each scale: all of it, a ratio of it, a percentile of
	magnitudes, the ratio from 0.5 to 1 with the least squared weight error, or
	the same weighted by each input's mean square.

*order=act*, *order=natural*
	GPTQ takes the strongest inputs first, or takes them as stored.

*damp=0.01*
	GPTQ's damping, from 0 to 1, as a share of the mean of diag H. If H cannot
	be factored it rises tenfold, up to 1; the value used is shown and stored.

# KEYS


# JSON

A figure that was not computed is null. Every object also has *notes*, a list of
warnings and hints. Later releases add keys and never take one away.

*layers*
	*layers*: a list of *name*, *kind* (linear or embedding), *rows*, *columns*,
	*dtype*, *bytes*

*tokenize*
	*ids*

*stats*
	*weights* and *input*, each with *min*, *max*, *mean*, *deviation*,
	*kurtosis*, *outlier_ratio*, *dead_channels*, *histogram*, *outliers*

*try*
	*results*: a list of *id*, *run*, *layer*, *scheme*, *bits_per_weight*,
	*bytes*, *weight_error*, *output_error*, *predicted_kl*, *measured_kl*,
	*damping*, *seconds* (*factor*, *solve*)

*eval*
	*run*, *tokens*, *perplexity*, *base_perplexity*, *kl*, *kl_stderr*,
	*top1_agreement*, *bits_per_weight*, *layers*

*history list*
	*runs*: a list of *id*, *time*, *kind*, *model*, *note*, *result_count*

*history show*
	the run's own keys, its *results*, and its *evaluation* if it is one

# ENVIRONMENT

*HF_HOME*, *HF_HUB_CACHE*, *HF_ENDPOINT*, *HF_TOKEN*, *HF_HUB_OFFLINE*
	As for Hugging Face's own tools. The token is sent to the endpoint's host
	alone.

*NO_COLOR*
	If not empty, draw without colour.

*PTQLENS_KERNEL*
	Force *avx512*, *avx2* or *portable*.

# FILES

_$XDG_DATA_HOME/ptqlens/history.db_ (_~/.local/share_)
	The history. A database that is not ptqlens's, or comes from a newer
	version, is refused and left untouched.

_$XDG_CACHE_HOME/ptqlens_ (_~/.cache_)
	Hidden states, H and statistics, under the hashes of the checkpoint and the
	tokens. Each block takes 4 bytes × (tokens × width + the squares of its
	input widths).

# LIMITS

Input beyond these is refused: a safetensors header of 16 MB, tensor names of
255 bytes, 16,777,216 rows or columns, 65,536 inputs to a calibrated layer,
4,096 blocks, JSON files of 200 MB and text files of 256 MB.

# EXIT STATUS

0 when done, 1 for bad input or a failed job, 2 for wrong usage.

# EXAMPLES

```
ptqlens HuggingFaceTB/SmolLM2-135M-Instruct --calib chats.txt
ptqlens try demo 3.mlp.down --scheme gptq,w3,g64 rtn,w3,g64
ptqlens eval demo --scheme gptq,w4,g64 --except 'layers.0' --json
```
