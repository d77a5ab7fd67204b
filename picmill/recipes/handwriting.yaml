# A handwritten digit in, the same digit in a font out.
# After `picmill run handwriting.yaml`, try a scan or photo of your own:  picmill predict handwriting digit.jpg
name: handwriting
sources:
  - {kind: idx, path: mnist}        # the folder with MNIST's four files, gzipped or not
model:
  task: glyphs
  preset: balanced
  # font: MyFont.ttf                # any font file; Pillow's default font otherwise
  # glyphs: my-glyphs               # or a folder with 0.png to 9.png

# `picmill compare handwriting.yaml` ranks these.
compare:
  - {preset: balanced}
  - {network: original-handwriting}
