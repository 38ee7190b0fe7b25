select pages[1] as page, count(*) as visits, avg(len(pages)) as mean_pages
from web.visits
group by all
