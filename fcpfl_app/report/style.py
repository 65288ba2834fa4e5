"""The page's CSS. It is Python because a Flower bundle carries no other kind of file."""

CSS = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1a1a1a; background: #fff;
  max-width: 58rem; margin: 0 auto; padding: 1.5rem 1rem 3rem; overflow-wrap: break-word; }
h1 { font-size: clamp(1.25rem, 3.5vw, 1.6rem); line-height: 1.3; margin: 0 0 .75rem; }
h2 { font-size: 1.2rem; margin: 2.25rem 0 .5rem; padding-top: .75rem; border-top: 1px solid #ccc; }
h3 { font-size: 1rem; margin: 1.5rem 0 .25rem; }
p { max-width: 46rem; margin: .5rem 0; }
.caution { border-left: 4px solid #D55E00; background: #fdf3ec; padding: .4rem .75rem; }
.scroll { overflow-x: auto; margin: .75rem 0; }
table { border-collapse: collapse; font-size: .875rem; font-variant-numeric: tabular-nums; }
th, td { text-align: left; padding: .3rem 1rem .3rem 0; border-bottom: 1px solid #e4e4e4; }
thead th { border-bottom: 2px solid #555; vertical-align: bottom; }
tbody th { font-weight: 600; }
tbody th, td { white-space: nowrap; vertical-align: top; }
tr > :first-child { position: sticky; left: 0; background: #fff; }
#methods td:last-child, #incidents td:last-child, #tuning td:last-child {
  white-space: normal; min-width: 16rem; }
#config td { white-space: normal; overflow-wrap: anywhere; }
figure { margin: 1rem 0; max-width: 30rem; }
svg { width: 100%; height: auto; }
figcaption, .hint { font-size: .85rem; color: #4a4a4a; }
.hint { display: none; }
@media screen and (max-width: 44rem) {
  .hint { display: block; }
  tbody th { white-space: normal; min-width: 6.5rem; max-width: 9rem; }
}
@media print {
  body { font-size: 10pt; max-width: none; padding: 0; }
  table { font-size: 8pt; }
  #methods td:last-child, #incidents td:last-child, #tuning td:last-child { min-width: 0; }
  .scroll { overflow: visible; }
  tbody th, td:last-child { white-space: normal; }
  tr > :first-child { position: static; }
  figure { max-width: 11cm; }
  figure, tr { break-inside: avoid; }
  h2, h3 { break-after: avoid; }
}
"""
