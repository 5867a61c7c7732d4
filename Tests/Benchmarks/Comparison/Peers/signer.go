// Hashes and signs through crypto11. Usage: signer MODULE THREADS
package main

import (
	"bytes"
	"crypto"
	"crypto/sha256"
	"fmt"
	"log"
	"os"
	"strconv"
	"sync"
	"time"

	"github.com/ThalesIgnite/crypto11"
)

func must[Value any](value Value, err error) Value {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	threads := must(strconv.Atoi(os.Args[2]))
	token := must(crypto11.Configure(&crypto11.Config{Path: os.Args[1], TokenLabel: "keyhold", Pin: os.Getenv("KEYHOLD_PIN")}))
	key := must(token.FindKeyPair(nil, []byte("key-0")))
	message := bytes.Repeat([]byte{0x5A}, 256)
	for count := 0; ; {
		if _, err := fmt.Scan(&count); err != nil {
			return
		}
		start := time.Now()
		var group sync.WaitGroup
		group.Add(threads)
		for thread := 0; thread < threads; thread++ {
			go func() {
				defer group.Done()
				for done := 0; done < count/threads; done++ {
					digest := sha256.Sum256(message)
					must(key.Sign(nil, digest[:], crypto.SHA256))
				}
			}()
		}
		group.Wait()
		fmt.Println(time.Since(start).Nanoseconds())
	}
}
