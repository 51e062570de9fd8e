\name{fedra_table}
\alias{fedra_table}
\alias{fedra_summarise}
\alias{subset.fedra_table}
\alias{transform.fedra_table}
\alias{merge.fedra_table}
\title{Tables That Stay at Their Sites}
\description{
A data set of all the sites, and the steps that prepare it. Nothing runs until a result is asked of the table.
}
\usage{
fedra_table(federation, name)

\method{subset}{fedra_table}(x, subset, select, ...)

\method{transform}{fedra_table}(`_data`, ...)

\method{merge}{fedra_table}(x, y, ...)

fedra_summarise(table, by, ...)
}
\arguments{
  \item{federation}{the result of \code{\link{fedra_simulate}} or \code{\link{fedra_connect}}.}
  \item{name}{the data set's name.}
  \item{x, y, _data, table}{tables at the sites.}
  \item{subset}{a condition on the columns. A row in which it is missing is left out.}
  \item{select}{the columns to keep, as in \code{c(age, sex)}.}
  \item{by}{the names of the columns that make a group within a site, such as that of a person.}
  \item{\dots}{for \code{transform}, the new columns. For \code{merge}, \code{by}, \code{all.x} and the other options of a join. For \code{fedra_summarise}, statistics as strings, such as \code{hdl = "mean(value)"}.}
}
\details{
Every name in an expression or a formula is a column. Write \code{.(limit)} for the value of a variable in R.

\code{merge} and \code{fedra_summarise} work within each site, since no key leaves it.
}
\value{
A table at the sites.
}
\examples{
patients <- fedra_table(fedra_simulate(tempdir()), "patients")
limit <- 60
subset(transform(patients, bmi = weight / height^2), age > .(limit))
}
