#| inputs = { days = "prep.expected" }
trend <- function(days) {
  days <- days[order(days$station, days$day), ]
  days$trend <- ave(as.numeric(days$rides), days$station, FUN = function(rides) round(lowess(rides)$y, 1))

  plot(rides ~ day, days, col = factor(station), pch = 19, main = "Rides, with each station's trend")
  for (station in split(days, days$station)) lines(trend ~ day, station)
  days
}
