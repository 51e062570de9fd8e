\name{fedra_study}
\alias{fedra_study}
\alias{fedra_script}
\alias{fedra_regression}
\alias{fedra_survfit}
\alias{fedra_describe}
\alias{fedra_call}
\title{Results of Tables at the Sites}
\description{
Each of these functions runs a job, which real sites must approve. Within \code{fedra_study} they share one script, and so
one approval. \code{fedra_script} gives that script without running it.
}
\usage{
fedra_regression(formula, data, family = NULL, weights = NULL,
  cluster = NULL, ...)

fedra_survfit(formula, data, times = NULL, ...)

fedra_describe(data, by = NULL, ...)

fedra_call(.name, ..., .results = "result")

fedra_study(...)

fedra_script(...)
}
\arguments{
  \item{formula}{a formula. With \code{Surv(time, event)} on the left a regression is a Cox model, and with \code{(1 | site)} a mixed one.}
  \item{data}{a \code{\link{fedra_table}}.}
  \item{family}{a family as for \code{\link[stats]{glm}}, or \code{"negative.binomial"}.}
  \item{weights, cluster}{the columns with each row's weight, and with its cluster for robust errors.}
  \item{times}{the times at which to give the survival.}
  \item{by}{the name of a column, for a first table with a column for each of its groups.}
  \item{.name}{the name of any function of DML.}
  \item{.results}{names for its first results.}
  \item{\dots}{further arguments of the DML function, such as \code{robust = TRUE} or \code{reference = c(arm = "placebo")}. For \code{fedra_study} and \code{fedra_script}, calls of the other functions, by name.}
}
\value{
\code{fedra_regression} gives a \code{\link{fedra_fit}}, and \code{fedra_describe} a data frame. \code{fedra_survfit} gives
a list of the data frames \code{curves}, \code{medians}, \code{grid} and \code{atRisk}. \code{fedra_study} gives a list of
such results, and \code{fedra_script} the lines of DML.
}
\examples{
patients <- fedra_table(fedra_simulate(tempdir()), "patients")
writeLines(fedra_script(
  table1 = fedra_describe(patients, by = "arm"),
  fit = fedra_regression(died ~ arm + age, patients, family = binomial)
))
}
