# Which university's pageant is a portrait from? Crawls a contest portal, and tests on each one's newest year.
# See what the selectors match, and how long the crawl takes:  picmill build contest.yaml --dry-run
name: contest
sources:
  - kind: portal
    url: http://127.0.0.1:8000/versions            # the portal's index page
    links: ul.columns a                            # one link per contest
    pattern: '(?:miss)?(?P<label>[a-z]+)(?P<year>\d{4})$'  # on that link; missNAME and NAME are one university
    gallery: '{link}/photo'                        # {link} is absolute, with no trailing slash
    images: li.photo a
    group: '/(?P<group>\d+)/[^/]+$'                # on the image's path: the contestant, within the contest
    cache_buster: '.*'                             # a picture's query changes while the picture does not
crawl:
  delay: [4, 6]                                    # seconds between requests to a host
  per_host: 1
faces: {detector: yunet}                           # a photo is kept if it has exactly one face
classes:
  min_years: 5
  min_images: 100
  # include: [aoyama, jissen, keio, phoenix, rika, rikkyo, seikei, sophia, todai, tonjo]
split: {by: year}
model: {preset: balanced}
schedule: 0 3 * * *                                # when `picmill up contest.yaml` looks for a new year, in UTC

# `picmill compare contest.yaml` ranks these.
compare:
  - {preset: balanced}
  - {network: original-contest}

# To repeat the original script, use these in place of `faces` and `model` above:
# faces: {detector: haar, margin: 0, size: 100, search_size: 4096}
# model: {network: original-contest}
