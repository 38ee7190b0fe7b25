SELECT day, revenue FROM revenue ORDER BY revenue DESC LIMIT 1
