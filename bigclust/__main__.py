from bigclust.cli import main

main()
