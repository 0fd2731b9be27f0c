"""The hyperparameters of the default method's search, each with its reason.

The basis dictionary has its own table of alpha weights, in `basis`. The published method uses none
of these values.
"""

# Weighted Bonferroni correction

# The fraction of alpha for each kind of hypothesis. Most effects show in a univariate term, and
# pairs need a large weight because there are so many of them.
ALPHA_WEIGHTS = {
    "univariate": 0.54,
    "product": 0.15,
    "pair": 0.22,
    "triple": 0.04,
    "smoother": 0.05,
}
# In real tables the relevant columns are correlated, so the columns that are correlated with the
# fit divide this fraction of a kind's weight.
CORRELATED_COLUMN_WEIGHT = 0.8
# For each column of a pair or triple, the fraction of the weight that goes to unselected columns.
UNSELECTED_COLUMN_WEIGHT = 0.8

# Significance levels

# An unselected factor counts as noise against the others, so factors enter at this lenient level.
ALPHA_TO_ENTER = 0.5
# A borderline factor's part of the noise is inversely proportional to the rows, so above this many
# the level falls in proportion.
LENIENT_ROW_COUNT = 250
# A closer fit of the other factors is not expected to explain away a p-value this small.
P_VALUE_TO_SKIP_RETEST = 1e-20
# A p-value that differs from alpha by this ratio is not worth a search for a better hypothesis, or
# a new test after a small change to the model.
SAFE_P_VALUE_RATIO = 10
# A pass is tested again if later factors take over this fraction of its factor's gain.
MAX_GAIN_LOSS = 0.25
# Chance and slight misfit hardly give so small a p-value. A larger one gets the costly checks: a
# new selection of terms without its factor, and under a log link the score test.
P_VALUE_TO_SKIP_REFIT = 1e-6
# Dropping a factor of less gain in log likelihood leaves too little for new terms to fit.
MIN_GAIN_TO_REFIT = 15
# The level of decisions where a type I error costs only time or a little power: whether a smoother
# joins a model, a column is correlated with the fit, or columns drift along the rows.
AUXILIARY_ALPHA = 1e-3

# The covariance test

# Double selection adds this multiple of the tested term's variance to its noise. Weaker predictors
# of the term remove more of a true effect, by chance, than of a false one. Where over half of y is
# explained, the multiple falls with the ratio of noise to signal.
DOUBLE_SELECTION_NOISE_RATIO = 10
# The pseudo-Huber scale, in mean absolute residuals. Normal noise loses little efficiency at it.
HUBER_SCALE = 1.5
# Above this skewness, robust residuals respond to columns that change only the variance. Those are
# then counted, and divide alpha.
MIN_SKEWNESS_TO_COUNT = 0.5
# On up to this many rows, skewed noise biases a test of robust residuals by less than its error.
MAX_ROBUST_SANDWICH_ROWS = 100
# Up to this many extreme rows are outliers. More of them are a rare event, which is signal.
MAX_OUTLIER_COUNT = 4

# Fixed effects

# A factor is tested within the levels of a category that predicts it at this z score. A false
# alarm costs only the degrees of freedom of those levels.
MIN_LEVEL_Z_SCORE = 2.0
# The same for runs of adjacent values in a column, which cost far more degrees of freedom.
MIN_CELL_Z_SCORE = 6.0
# For the importances, a category gets a smoother at this lenient level, a z score of 1. A false
# alarm adds a little variance, and a miss counts the levels' effects as noise.
LEVEL_SMOOTHER_ALPHA = 0.16
# A rough curve in one column is nearly constant on this many adjacent rows.
ROWS_PER_INTERVAL = 4
# With fewer rows, most new rows have a new level, so the category can replace no other factor.
MIN_ROWS_PER_ABSORBED_LEVEL = 2
# Of up to this many levels, any that gains this much in log likelihood gets an indicator. So a
# factor that gains more for each level needs no test within them.
MAX_FITTED_LEVEL_COUNT, MAX_UNFITTED_LEVEL_GAIN = 32, 8

# Hypotheses per test

# A forward step tests this many columns at a time, in order of their screening scores.
FORWARD_BATCH_SIZE = 16
# The terms tested for each of them. The screen ignores heteroscedasticity, so its best may fail.
HYPOTHESES_PER_COLUMN = 4
# Where a screened log p-value passes by this margin, only each column's best term is tested first.
CLEAR_SCREENING_MARGIN = 5
# On up to this many rows the other terms cost little, and help to choose among similar columns.
MAX_SINGLE_STAGE_ROWS = 4096
# A drop-one test takes this many terms from each source: the model, and then each screen.
DROP_ONE_HYPOTHESIS_COUNT = 8

# Stepwise selection of terms

# Products of more basis functions are too many to search, and are left to the kNN smoothers.
MAX_INTERACTION_ORDER = 3
# Basis functions up to this resolution may multiply a term. Finer ones vanish in coarse bins.
MAX_PRODUCT_RESOLUTION = 8
# A term stays while it adds this to the log likelihood, which is a t statistic of 2.
MIN_TERM_GAIN = 2.0
# The rows needed for each term, whitened output, or oscillation of a basis function.
MIN_ROWS_PER_PARAMETER = 4
# A term whose sum rests on few rows has heavy tails, so its entry cost grows by this multiple of
# the sum of its squared leverages.
LEVERAGE_PENALTY = 4
# A round fits at least this many of the best-screened terms exactly, if their scores are positive.
CANDIDATES_PER_ROUND = 32
# The screen underrates terms that are correlated with the model's, so a round fits this many
# whatever their scores.
MIN_CANDIDATES_PER_ROUND = 8
# On this many rows, a misfit that screens hardly show can admit a proxy. The final fit then also
# moves the steps in this many of its strongest terms, and double selection fits as closely as it.
MIN_CLOSE_FIT_ROWS, SHIFTED_TERM_COUNT = 20_000, 6
# Entry costs change with the model, so on a few rows two terms could replace each other forever.
MAX_ROUND_COUNT = 32
# While factors are entering, rounds end with one that removes less than this fraction of the RSS.
FORWARD_TOLERANCE = 0.05
# The same, once no factor enters. Misfit admits proxies, so this fit is much closer.
FINAL_TOLERANCE = 0.002
# The same, for the fit without a factor, whose RSS is the part of the fit that is lost.
PROJECTION_TOLERANCE = 0.15
# That fit screens this many rows, on which a term that explains 1% of the RSS is significant.
PROJECTION_ROW_COUNT = 2000
# Beyond `MIN_SAMPLE_SIZE` rows, that count grows and the tolerance falls, by up to this factor.
MAX_PROJECTION_SCALE = 16
# Each of its rounds fits at most this many terms exactly.
PROJECTION_CANDIDATE_COUNT = 24
# Its screen allows for a term's true gain to be this many times the screened one.
MAX_SCREENING_BIAS = 4
# The strongest terms that a round multiplies. Each batch of 16 costs a pass over the columns.
MAX_PARENT_COUNT = 64
# A test on few rows can miss dependence between columns. So it excuses a model from those fits
# only above this many factors, where they are expensive.
MAX_FACTORS_ALWAYS_REFITTED = 32
# Screens of products cost a pass per output, so they use only this many leading ones.
MAX_SCREENED_OUTPUTS = 4

# Interaction screening

# The multiplications in one search for pairs or triples, which then takes milliseconds.
INTERACTION_BUDGET = 2e7
# A failed search is repeated once later factors have removed this fraction of the noise.
INTERACTION_REPEAT_FRACTION = 0.2
# The columns that a search covers whatever its budget.
MIN_INTERACTION_COLUMNS = 8
# The most terms, and the most smoothers, that one search proposes.
MAX_PROPOSED_TERMS, MAX_PROPOSED_SMOOTHERS = 8, 4

# kNN smoothers

# Fewer neighbors have a noisy mean, and more have a large bias.
NEIGHBOR_COUNT = 8
# In more dimensions neighbors are hardly near, so later factors have only regression terms.
MAX_SMOOTHER_FACTORS = 6
# On more rows an exact search is expensive, and approximate neighbors are near enough to screen by.
MAX_UNSCREENED_SMOOTHER_ROWS = 4096
# The z score of that screen above which the exact search is run. It is lower than a test needs,
# since approximate neighbors show less.
MIN_SMOOTHER_SCREEN_SCORE = 2.0
# A larger sample is searched only for its noise, so approximate neighbors serve as the smoother.
MAX_EXACT_SMOOTHER_ROWS = 200_000

# Equivalent factors

# A candidate is compared if it explains this fraction of a factor's effect or of its ranks.
MIN_EQUIVALENT_R2 = 0.2
# The same with a parabola in the candidate. A lower limit enlarges sets, and adds no recall.
MIN_CURVED_EQUIVALENT_R2 = 0.5
# Correlations of that size are plain on this many rows.
EQUIVALENT_SCREENING_ROWS = 1024
# The candidates compared with one factor, the most correlated first.
MAX_EQUIVALENT_COUNT = 24
# An equivalent recovers at least this fraction of the factor's gain, so that a weak factor is not
# equivalent to everything.
MIN_RECOVERED_FRACTION = 0.3
# A candidate is rejected if its errors are larger by this z score. The factor's terms were chosen
# to fit these rows, which inflates z, so the nominal level is stricter than the real one.
REJECTION_Z_SCORE = 3.0
# A candidate replaces the factor if its errors are smaller by this z score. With less evidence,
# swaps on real columns removed a true factor more often than they found one.
SWAP_Z_SCORE = 1.5
# A proxy is smoothed with one cosine for this many rows, up to a limit.
ROWS_PER_COSINE, MAX_COSINE_COUNT = 50, 24
# The proxies of this many of a factor's strongest terms get their own coefficients. The rest keep
# their fitted ratios, which saves a pass over the design matrix for each of them.
FREE_TERM_COUNT = 3
# A candidate is also equivalent if, with the other factors, it leaves at most this fraction of a
# factor's values unexplained. A curve in the factor could depend on a larger remainder.
MAX_UNDETERMINED_FRACTION = 0.01

# The winner's curse

# A factor's gain is compared with those of this many columns. With fewer in the table, the choice
# inflates the explained variance by less than misfit lowers it.
COMPETITOR_COUNT = 32
# The inflation falls with the rows and the cost of estimating it grows, so larger samples skip it.
MAX_OPTIMISM_ROWS = 4096

# Raw values

# Terms in the user's values join a search if they leave at most this fraction of its noise. They
# cost the invariance to increasing transforms, which a smaller gain would not repay.
MAX_RAW_VALUE_NOISE_RATIO = 0.7
# On few rows, a choice among columns can gain that by chance. It hardly reaches this χ².
MIN_RAW_VALUE_CHI_SQUARE = 30
# So large a gain is plain on this many rows.
RAW_VALUE_SCREENING_ROWS = 256
# A factor of this gain in log likelihood could be selected. A fit in raw values that lacks one, or
# has a new one, joins the search without removing that much noise.
MIN_REPLACED_FACTOR_GAIN = 6
# It must then gain this much over a fit in ranks that is pruned in the same way.
MIN_REPLACEMENT_GAIN = 4
# And its error in folds must be below that of the ranks, each of whose terms was chosen from many
# and so costs these degrees of freedom (Friedman, 1991).
DOF_PER_SEARCHED_TERM = 3
# The most columns whose values are fitted together. The time grows with the square.
MAX_RAW_VALUE_COLUMNS = 48
# The values of this many factors are also multiplied and divided in pairs, as for a cost or a rate.
MULTIPLIED_COLUMN_COUNT = 4
# Residuals of a larger kurtosis rest on a few rows, where tests on raw values lose their level.
MAX_RAW_VALUE_KURTOSIS = 6
# They are tested even so if the median squared residual falls to this fraction, as in a sum that
# holds for all but a few rows.
MAX_RAW_VALUE_MEDIAN_RATIO = 0.1
# The most values that are evaluated on all rows to look for replacements, which no sample screens.
MAX_UNSCREENED_VALUE_COUNT = 1 << 22

# Sharp boundaries between two classes

# A logistic regression is tried if a logistic curve in the fitted values leaves this fraction of
# the noise. A more blurred boundary is one that least squares follows.
MAX_CALIBRATED_NOISE_RATIO = 0.8
# It is also tried if the search explains this much, since a few misfitted rows can spoil the curve.
SHARP_EXPLAINED_FRACTION = 0.8
# It chooses among this many terms. Each step makes a pass over all of them.
MAX_LOGISTIC_TERM_COUNT = 192
# The best of so many useless terms seldom gains this much in log likelihood.
MIN_LOGISTIC_TERM_GAIN = 8
# Its factors replace the selection if it leaves this fraction of the noise. Its leave-one-out error
# does not allow for the choice of its terms, so a smaller gain could be chance.
MAX_LOGISTIC_NOISE_RATIO = 0.7

# The log link

# A less skewed y spans too small a ratio of means for the link to repay a second search.
MIN_LINK_SKEWNESS = 1.0
# Added to a y of median 1 that starts at 0. It keeps the log mean finite where all counts are 0.
LINK_OFFSET = 0.1
# Up to one of these many median means, the variance grows as the mean does, and beyond as its
# square. The first suits costs, and the last counts, whose largest rows still get a bounded weight.
POISSON_RANGES = 0.0, 0.5, 2.0
# Terms for the importances are selected on the link's fitted values, as if those had this fraction
# of the noise of y. With all of it, the explained variance is too low.
LINK_NOISE_FRACTION = 0.2
# The weight of the score test's log p-value beside the Wald test's. It keeps the level that the
# identity link has on the same skewed noise.
SCORE_TEST_WEIGHT = 0.5

# Dependent rows

# Long enough for a day of hours, and for a moving average to resemble an autoregression.
MAX_AR_ORDER = 24
# The order that follows drift or one slow cycle, and leaves most of a noisy season to the terms.
DRIFT_AR_ORDER = 2
# The filter of a smooth series assumes white noise of at least this fraction of its variance. With
# less it would amplify the roughness of ranks, until that hid the effects of smooth columns.
MIN_SERIAL_NOISE_FRACTION = 0.05
# Beside a lag of y, a drifting column's t statistic has the heavy tails of Dickey and Fuller's.
# This multiple of its alpha weight restored the level on random walks.
DRIFTING_COLUMN_WEIGHT = 1e-3
# A column with up to so many values, that changes in under this fraction of the rows, is like a
# month or a week. A projection fits up to so many terms of such columns without a screen.
MAX_CALENDAR_VALUE_COUNT, MAX_CALENDAR_CHANGE_RATE, MAX_CALENDAR_TERM_COUNT = 53, 0.2, 64
# Cochrane-Orcutt steps, which converge in two or three unless a term and the filter compete.
MAX_GLS_STEP_COUNT = 5
# They end early with one that changes the whitened RSS by less than this fraction.
GLS_TOLERANCE = 0.005
# From this many rows on, a filter is kept while a new one could remove less than this fraction of
# the whitened variance. The tests allow for the autocorrelation that it leaves.
MIN_ROWS_TO_KEEP_FILTER, MAX_UNFILTERED_FRACTION = 8192, 0.02
# The most factors that start a search of correlated rows. A few lags or seasons suffice to keep the
# filter from absorbing the rest.
MAX_INITIAL_FACTOR_COUNT = 8
# Groups and times are also searched by GLS if that would scale their levels by less than this. At
# this scale, the levels inflate the variance of an ordinary estimate by at most about a half.
MAX_LEVEL_SCALE = 0.8
# Replicate means are weighted by precision once unweighted least squares is less efficient.
MIN_UNWEIGHTED_EFFICIENCY = 0.85

# Streamed rows

# Each pass estimates what the last one found: factors, then their products, then their proxies.
MAX_PASS_COUNT = 6
# The most terms whose coefficients the stream estimates. The sample holds the values of each.
MAX_POOL_SIZE = 400
# Among them are this many correlated columns, and this many levels of each selected category.
MAX_POOLED_COLUMN_COUNT, MAX_POOLED_LEVEL_COUNT = 64, 32
# A screened term must rest on this many effective rows of the sample, which estimate its variance.
MIN_POOLED_TERM_SUPPORT = 16
# Streamed rows that leave more than this fraction of the sample's variance are not used.
MAX_NOISE_FRACTION = 0.8

# Sample size

# The smallest fraction of the explained variance that is worth detecting.
MIN_VARIANCE_FRACTION = 5e-4
# A factor with this noncentrality parameter is nearly always detected.
DETECTABLE_CHI_SQUARE = 60
