# Kinds of car damage, from keywords alone. Licence and author are kept for every picture.
# Search results are noisy: look through them with `picmill review car-damage`.
name: car-damage
crawl:
  # FILL THIS IN FIRST: your e-mail address or web page. Wikimedia requires one, and every site is sent it.
  contact:
sources:
  - kind: search
    engine: wikimedia
    count: 500                      # pictures wanted for each class
    min_size: 200
    # since: 2015-01-01
    # licences: [cc0, pdm, by, by-sa]
    classes: &classes
      front_crash: [car front crash, head-on car collision]
      side_crash: [car side crash, side impact car damage]
      rear_end_crash: [car rear-end crash, rear-end collision]
      broken_windshield: [broken windshield, cracked windscreen]
      scratch: [car scratch, scratched car paint]
      flat_tire: [flat tire, flat tyre car]
      overturned_vehicle: [overturned car, overturned vehicle]
  - kind: search
    engine: openverse               # allows about 200 requests a day without a token
    count: 100
    min_size: 200
    classes: *classes
  # The alternative, through icrawler. Bing's robots.txt bars its result pages, so picmill refuses to read them
  # unless you take that on yourself with ignore_robots. Its results carry no licence.
  # - {kind: search, engine: bing, count: 500, min_size: 200, ignore_robots: true, classes: *classes}
split: {by: random, test: 0.25}
model: {preset: balanced}

# `picmill compare car-damage.yaml` ranks these.
compare:
  - {preset: balanced}
  - {network: original-car-damage}
