# Draws $figures: bytes, microseconds one way, MB/s.
set terminal pngcairo size 1200,480 font ",11"
set multiplot layout 1,2 title "NetPIPE on VAPI"
stats $figures nooutput
set xrange [STATS_min_x / 2 : STATS_max_x * 2]
set logscale x 2
set xtics ("1 B" 1, "16 B" 16, "256 B" 256, "4 KiB" 2**12, "64 KiB" 2**16, "1 MiB" 2**20, "8 MiB" 2**23)
set xlabel "message size"
set grid
unset key
set style data linespoints

set ylabel "one-way latency (µs)"
set logscale y
plot [][STATS_min_y / 2 : STATS_max_y * 2] $figures using 1:2 linewidth 2 pointtype 7 pointsize 0.4

set ylabel "bandwidth (MB/s)"
unset logscale y
plot [][0:*] $figures using 1:3 linewidth 2 pointtype 7 pointsize 0.4
unset multiplot
