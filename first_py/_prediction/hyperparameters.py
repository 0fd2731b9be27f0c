"""The numbers that affect the penalized model's results, each with its reason."""

import numpy as np

# Basis functions. A scale is a prior standard deviation within a block.

# The scales of the lowest cosines fall with frequency, so that smooth effects are shrunk least.
COARSE_COSINE_SCALES = (1.0, 0.5, 0.28, 0.17)
INTERACTION_COSINE_SCALES = (1.0, 0.56, 0.28)
# Higher cosines, up to this frequency, form a second block that only high-frequency effects need.
MAX_COSINE_FREQUENCY = 24
# The rows needed to estimate each further cosine.
ROWS_PER_COSINE = 40
# A third block has hinges at these normal scores, in each tail that has this many rows beyond one.
# Without it, a product of correlated columns fits the steep ends of a curve such as x².
TAIL_KNOTS, MIN_TAIL_ROW_COUNT = (0.8, 1.4, 2.0), 5
# For those ends in a pair, a column with more knots than this also has its squared normal score.
# The score is clipped, which bounds a row's leverage, and has the scale of a middle cosine.
MIN_SQUARED_SCORE_KNOTS, MAX_NORMAL_SCORE, SQUARED_SCORE_SCALE = 20, 2.6, 0.25
# The linear function is clipped at this many standard deviations, which bounds a row's leverage.
# A product multiplies two leverages, so its limit is lower.
MAX_Z_SCORE, MAX_INTERACTION_Z_SCORE = 6, 3
# The most frequent levels form the coarse block. Products use fewer: their count is squared.
COARSE_LEVEL_COUNT, INTERACTION_LEVEL_COUNT = 16, 6

# The forward path

# The prior variances of a block's coefficients over the noise variance, equally likely a priori.
PRIOR_VARIANCES = 4.0 ** np.arange(-5, 3)
# A term that the search found may be a step, with a far larger coefficient than a smooth one.
SEARCH_TERM_PRIOR_VARIANCES = 8.0 ** np.arange(-3, 4)
# The slopes of a nearly exact sum or difference can be thousands of times the noise.
LINEAR_BLOCK_PRIOR_VARIANCES = 16.0 ** np.arange(7)
# The log Bayes factor that admits a search term: it was chosen from many, on the same rows.
SEARCH_TERM_THRESHOLD = 8.0
# The log Bayes factor that admits a fine block.
FINE_BLOCK_THRESHOLD = 1.0
# A factor enters if its log Bayes factor exceeds this multiple of the log prior odds against it.
# At 1 weak factors are missed, and at 0 a wide table's noise is fitted.
MULTIPLICITY_WEIGHT = 0.5
# A path has at least this many factors, if there are so many.
MIN_PATH_LENGTH = 12
# The pairs of columns that are fitted after each screen, and the screens after the last factor.
PAIRS_PER_SCREEN, FINAL_SCREEN_COUNT = 3, 3
# A screened pair is fitted if its mean squared z score exceeds this; chance gives 1.
MIN_PAIR_SCORE = 1.5

# The final fit

# The log link needs a range of y of at least this fraction of its maximum. Within less it is nearly
# the identity, and single precision cannot resolve it.
MIN_LOG_LINK_RELATIVE_RANGE = 0.1
# The reweightings of the Gram matrix under a link, and the updates of the priors after each.
REWEIGHTING_COUNT, PRIOR_UPDATE_COUNT = 3, 2
# It must also reduce the error to this fraction, since contributions in y's units read better.
MAX_LOG_ERROR_RATIO = 0.999
# The degrees of freedom of a block's last prior variance in its update, which damps that update.
PRIOR_DAMPING = 0.5
# The neighbors of a kNN smoother, and the pseudo-counts of zero residual among which it chooses.
SMOOTHER_NEIGHBOR_COUNT, SMOOTHER_PSEUDO_COUNTS = 8, (0.25, 1.0, 4.0, 16.0)
# Shrinkage and distance weaken its mean by less than this. A larger multiplier would be fitted to
# rows that have no near neighbor in the other folds, and would blow up on a new row that has one.
MAX_SMOOTHER_COEFFICIENT = 3.0
# A smoother leaves at least this fraction of a rate, or of a probability and its complement, so
# that the link of a prediction is finite.
MIN_SMOOTHED_MEAN_FRACTION = 0.02

# Subsets

FOLD_COUNT = 5
# goal="predict" drops factors while that costs at most this much cross-validated R².
SCORE_TOLERANCE = 0.004
# A subset's score is nested, at five more paths, unless its choice can inflate it by at most this.
MAX_SCORE_OPTIMISM = 0.02
# A table is noisy if its unexplained fraction of Var y exceeds this for each row. A test can then
# miss 1 or 2% of Var y, so the path's choice among related columns is largely chance.
MAX_NOISE_PER_ROW = 0.001
# A ridge regression on all columns is considered with up to this many rows for each. It needs this
# log Bayes factor against no signal at all.
MAX_ROWS_PER_DENSE_COLUMN, MIN_DENSE_LOG_EVIDENCE = 50, 5.0
# Of the columns with any marginal evidence, it keeps those with this fraction of their effects.
DENSE_EFFECT_FRACTION = 0.9
# A column with a larger correlation than this with another is collinear: the dense ridge
# chooses among such columns, so the joint test leaves them out.
MIN_COLLINEAR_CORRELATION = 0.7

# Limits on time and memory

MAX_TRAINING_ROWS = 1 << 17
# The terms of a path, beyond the main effects of the required factors.
MAX_TERM_COUNT = 1000
# The cells of X that a path considers, and its columns. Others are screened out first.
MAX_CANDIDATE_CELLS, MAX_CANDIDATE_COLUMNS = 1 << 23, 2000
# The leading columns among which pairs are screened, and the outputs that the screen uses.
MAX_PAIRED_COLUMNS, MAX_SCREENED_OUTPUTS = 40, 4
# The principal components of the ridge regression on all columns.
MAX_DENSE_RANK = 1000
# The link is chosen on this many rows and terms.
LINK_CHOICE_ROWS, LINK_CHOICE_TERMS = 8192, 256
# Swaps are tried in subsets of up to this size. In larger ones they gain little.
MAX_SWAP_SIZE = 12
