// Command hello calls one tool of the local stack's demo server.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/toolcrib/toolcrib/pkg/client"
)

func main() {
	crib, err := client.Dial(os.Getenv("TOOLCRIB_POLICY"), client.Options{Token: os.Getenv("TOOLCRIB_TOKEN")})
	if err != nil {
		log.Fatal(err)
	}
	result, err := crib.For("demo-bot", "").Call(context.Background(), client.Call{Tool: "demo/echo", Arguments: `{"text": "hello"}`})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.GetText())
}
