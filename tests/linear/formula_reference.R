# R's results for edge-case formulas on simulated data. Run in this directory:
#   Rscript formula_reference.R > formula_reference.jsonl
d <- read.csv("formula_reference.csv", stringsAsFactors = TRUE)
d$o <- factor(d$o, ordered = TRUE)
d$f <- factor(d$f, levels = c("unused", "p", "q", "r"))
d$s <- d$a + d$b
right_sides <- c(
  "f * g", "f:g", "0 + f:g", "0 + a + f * g", "f * e", "f * g - f", "f/a", "f:g + f:h",
  "a + b + s + x.1", "(a + b + f)^2", "b + f:a + a", "I(n^2) + sqrt(x.1)", "poly(x.1, 3) * g",
  "poly(a, 2, raw = TRUE)", "factor(n) + t", "o * g", "m + a - 1", "I(m > 0) + I(a/x.1)",
  "scale(m) + log(x.1, 2)", "one + a", 'I(f == "p") + I(t * a)', ". - s - e"
)
to_json <- function(x) {
  if (is.character(x)) x <- encodeString(x, quote = '"')
  else x <- ifelse(is.finite(x), sprintf("%.12g", x), "null")
  paste0("[", paste(x, collapse = ","), "]")
}
for (right_side in right_sides) {
  formula <- paste("log(y.1) ~", right_side)
  m <- lm(as.formula(formula), d)
  out <- list(
    formula = formula, names = names(coef(m)), coef = coef(m), n = nobs(m),
    anova_rows = rownames(anova(m)), anova_sum_sq = anova(m)[["Sum Sq"]],
    drop1_rows = rownames(drop1(m)), drop1_rss = drop1(m)$RSS, drop1_df = drop1(m)$Df,
    effects = effects(m)[1:m$rank], dfbeta = dfbeta(m)[2, ], dfbetas = dfbetas(m)[2, ],
    cooks = cooks.distance(m)[1:3], rstudent = rstudent(m)[1:3],
    confidence = predict(m, d[2, ], interval = "confidence", level = 0.9),
    prediction = predict(m, d[2, ], interval = "prediction"),
    kappa = if (anyNA(coef(m))) NA else kappa(model.matrix(m), exact = TRUE),
    adj_r2 = summary(m)$adj.r.squared, r_version = as.character(getRversion())
  )
  cat("{", paste0('"', names(out), '":', sapply(out, to_json), collapse = ","), "}\n", sep = "")
}
