\name{fedra_fit}
\alias{fedra_fit}
\alias{coef.fedra_fit}
\alias{vcov.fedra_fit}
\alias{confint.fedra_fit}
\alias{summary.fedra_fit}
\alias{nobs.fedra_fit}
\title{Fitted Regressions}
\description{
The usual methods, for a generalised linear, mixed or Cox model that was fitted at the sites.
}
\usage{
\method{coef}{fedra_fit}(object, ...)

\method{vcov}{fedra_fit}(object, ...)

\method{confint}{fedra_fit}(object, parm, level = 0.95, ...)

\method{summary}{fedra_fit}(object, ...)

\method{nobs}{fedra_fit}(object, ...)
}
\arguments{
  \item{object}{the result of \code{\link{fedra_regression}}.}
  \item{parm}{the coefficients, by name or position. By default all.}
  \item{level}{the level of the intervals.}
  \item{\dots}{not used.}
}
\value{
As for \code{\link[stats]{glm}}, except that the intervals are Wald's. \code{object$summary} is a data frame with a row for
each term, and any odds, rate or hazard ratio.
}
\examples{
\dontrun{
patients <- fedra_table(fedra_simulate("sites"), "patients")
fit <- fedra_regression(died ~ arm + age, patients, family = binomial)
exp(confint(fit))
}
}
