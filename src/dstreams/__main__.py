from dstreams.cli import main

main()
