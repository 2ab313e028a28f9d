# Draws medians.tsv (series, bytes, nanoseconds one way) as netpipe.png.
set terminal pngcairo size 1200,480 font ",11" noenhanced
set output "netpipe.png"
series = "send write vapi_poll openmpi mpich floor"
titles = "'NPib send_recv' 'NPib rdma_write' 'NPib vapi_poll' 'Open MPI' MPICH 'bare memcpy'"
chosen(i) = sprintf("<awk '$1 == \"%s\"' medians.tsv | sort -n -k2", word(series, i))
set style data lines
set xlabel "message size"
set logscale x 2
set xrange [1 : 2**23]
set xtics 16 format "%.0b %BB"
set key top left
set grid
set multiplot layout 1,2 title "NetPIPE between two processes of one host"

set ylabel "one-way time (µs)"
set logscale y
plot for [i = 1:words(series)] chosen(i) using 2:($3 / 1000) linewidth 2 title word(titles, i)

set ylabel "bandwidth (GB/s)"
unset logscale y
plot for [i = 1:words(series)] chosen(i) using 2:($2 / $3) linewidth 2 title word(titles, i)
unset multiplot
